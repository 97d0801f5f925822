"""The previous release, installed from this repository's history."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.harness import clean_environment
from tests.system.packaging.tools import ROOT, run, uv

COMMIT = "acf0155"


class Release:
    """The release's source in `tree`, and a virtual environment with its packages and its test tools."""

    def __init__(self, folder):
        if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", COMMIT], capture_output=True).returncode:
            pytest.skip(f"needs a git checkout that has commit {COMMIT}")
        self.tree = folder / "tree"
        self.python = folder / "venv/bin/python"
        self.command = (str(self.python), "-m", "agentkernel_cli")
        self.tree.mkdir()
        run("git", "-C", ROOT, "archive", "--output", folder / "tree.tar", COMMIT)
        run("tar", "-xf", folder / "tree.tar", "-C", self.tree)
        uv("venv", "--no-project", "--python", sys.executable, folder / "venv")
        self.install(f"{self.tree}[dev]")

    def install(self, requirement):
        constraints = (self.tree / "constraints.txt").as_uri()
        uv("pip", "install", "--python", self.python, "--constraint", constraints, requirement)

    def install_node_modules(self):
        if not shutil.which("npm"):
            pytest.skip("needs the Node.js toolchain")
        if not (self.tree / "node_modules").exists():
            run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", cwd=self.tree)

    def run_tests(self, *arguments):
        """Runs the release's own tests against today's kernel. Returns how many passed, and why each other did not."""
        shutil.copy(Path(__file__).with_name("new_kernel_plugin.py"), self.tree)
        report = self.tree / "report.xml"
        options = ["-p", "new_kernel_plugin", "--junitxml", report, "--basetemp", self.tree.parent / "tmp"]
        done = subprocess.run(
            [self.python, "-m", "pytest", "--tb=short", *options, *arguments],
            cwd=self.tree,
            env=clean_environment(AGENTKERNEL_TEST_PYTHON=sys.executable),
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        cases = ElementTree.parse(report).findall(".//testcase")
        failures = {case.get("name"): case[0].text for case in cases if len(case)}
        return len(cases) - len(failures), failures
