import re
import tarfile
import tomllib
import zipfile
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from agentkernel_server import __version__
from tests.system.packaging.tools import CONSTRAINTS, PACKAGES, ROOT


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def pins():
    lines = [line for line in CONSTRAINTS.read_text().splitlines() if line.strip()]
    return [Requirement(line) for line in lines]


def test_the_wheel_holds_our_four_packages_and_nothing_else(wheel):
    top_level = {name.partition("/")[0] for name in names_in(wheel)}
    assert top_level == {*PACKAGES, f"agentkernel_server-{__version__}.dist-info"}


def test_the_wheel_holds_every_file_of_the_packages_and_the_licence(wheel):
    expected = {f"agentkernel_server-{__version__}.dist-info/licenses/LICENSE"}
    for package, parent in PACKAGES.items():
        expected.add(f"{package}/py.typed")
        files = (path.relative_to(parent) for path in (parent / package).rglob("*") if path.is_file())
        expected |= {
            file.as_posix() for file in files if not any(part.startswith((".", "__pyc")) for part in file.parts)
        }
    assert expected - names_in(wheel) == set()


def test_the_sdist_holds_no_environment_and_no_kernel_data(sdist):
    with tarfile.open(sdist) as archive:
        parts = {part for name in archive.getnames() for part in PurePosixPath(name).parts}
    assert "pyproject.toml" in parts
    assert parts & {".venv", ".aicore", ".git", "node_modules", "__pycache__"} == set()


def test_the_constraints_are_exact_versions_with_no_url():
    assert not re.search(r"://|^\s*-", CONSTRAINTS.read_text(), re.MULTILINE)
    assert [str(pin) for pin in pins() if [each.operator for each in pin.specifier] != ["=="]] == []


def test_the_constraints_pin_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    pinned = {}
    for pin in pins():
        pinned.setdefault(canonicalize_name(pin.name), []).extend(each.version for each in pin.specifier)
    for wanted in map(Requirement, project["dependencies"] + extras):
        if wanted.name == project["name"]:
            continue
        versions = pinned.get(canonicalize_name(wanted.name))
        assert versions and all(map(wanted.specifier.contains, versions)), f"{wanted} is at {versions}: run make pins."
