"""A pytest plugin for the previous release's own tests, which makes their harness start this release's kernel."""

import os

from agentkernel_protocol.base import Shape


def _allow_new_fields(model):
    model.model_config["extra"] = "ignore"
    for subclass in model.__subclasses__():
        _allow_new_fields(subclass)


def pytest_configure():
    from tests.harness import Kernel

    Kernel.__init__.__kwdefaults__["command"] = (os.environ["AGENTKERNEL_TEST_PYTHON"], "-m", "agentkernel_cli")
    # That harness fails on any unknown field. It still checks every field that its release had.
    _allow_new_fields(Shape)
