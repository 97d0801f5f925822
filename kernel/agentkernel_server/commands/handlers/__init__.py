"""One handler for each row of the command table. Importing this package imports and registers all its modules."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
