import posixpath
import re
import zipfile

from tests.system.packaging.tools import ROOT

STATIC = "agentkernel_server/_static"


def test_the_wheel_holds_the_console_and_all_that_it_imports(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name.startswith(STATIC)}
    own = {path.relative_to(ROOT).as_posix() for path in (ROOT / "web_console").rglob("*.*")}
    assert {f"{STATIC}/{name}" for name in own if "/." not in name} <= files.keys()
    imported = {
        posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        for name, data in files.items()
        if name.endswith(".js")
        for target in re.findall(r'^(?:import|export|\}).* from "(\.[^"]+)";', data.decode(), re.MULTILINE)
    }
    assert f"{STATIC}/sdk/js/src/transport/connection.js" in imported
    assert imported <= files.keys()
