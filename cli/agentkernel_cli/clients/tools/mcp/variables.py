"""Expands the variables in an MCP file, and reads the files that `envFile` names."""

import io
import os
import re
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.locations import project_folder
from agentkernel_cli.clients.tools.mcp.entry import InvalidEntry

_VARIABLE = re.compile(r"\$\{(?:input:(?P<input>[^}]+)|(?P<env>env:)?(?P<name>\w+|/)(?::-(?P<default>[^}]*))?)\}")
_WITHOUT_BRACES = re.compile(r"\$([A-Za-z_]\w*)")


class Variables:
    def __init__(self, path: Path, inputs: Any) -> None:
        self.secrets: dict[str, str] = {}
        """The values that came from the environment or from an `envFile`, by name."""
        self._project = project_folder(path)
        self._is_geminis = path.absolute().parent.name == ".gemini"
        self._predefined = {
            "workspaceFolder": str(self._project),
            "workspaceRoot": str(self._project),
            "workspaceFolderBasename": self._project.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        self._input_defaults = {
            str(each.get("id")): str(each["default"])
            for each in (inputs if isinstance(inputs, list) else [])
            if isinstance(each, dict) and each.get("default") is not None
        }

    def expand(self, value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [self.expand(each, f"{key}.{index}") for index, each in enumerate(value)]
        if isinstance(value, dict):
            return {name: self.expand(each, f"{key}.{name}") for name, each in value.items() if each is not None}
        if not isinstance(value, str):
            return value
        if self._is_geminis:
            value = _WITHOUT_BRACES.sub(lambda found: f"${{{found[1]}}}" if found[1] in os.environ else found[0], value)
        if "${" in _VARIABLE.sub("", value):
            raise InvalidEntry(key, "A variable is written ${NAME}, ${NAME:-default}, ${env:NAME} or ${input:ID}")
        return _VARIABLE.sub(lambda found: self._value_of(found, key), value)

    def _value_of(self, found: re.Match[str], key: str) -> str:
        if input_id := found["input"]:
            # VS Code prompts for an input, but this command often runs with no person.
            name = "AGENTKERNEL_INPUT_" + re.sub(r"[^A-Z0-9]", "_", input_id.upper())
            default, problem = self._input_defaults.get(input_id), f"The input {input_id!r} has no value; set {name}"
        else:
            name, default = found["name"], found["default"]
            if name in self._predefined and not found["env"]:
                return self._predefined[name]
            problem = f"The environment variable {name} is not set; set it, or write ${{{name}:-default}}"
        if not os.environ.get(name) and default is not None:
            return default
        if name not in os.environ:
            raise InvalidEntry(key, problem)
        self.secrets[name] = os.environ[name].strip()
        return os.environ[name]

    def env_file_path(self, given: Any) -> Path:
        if not isinstance(given, str) or "\0" in given:
            raise InvalidEntry("envFile", "It must be the path of a file")
        return Path(self._project, os.path.expanduser(self.expand(given, "envFile")))

    def read_env_file(self, given: Any) -> dict[str, str]:
        path = self.env_file_path(given)
        try:
            stream = io.StringIO(decode_text(path.read_bytes()), newline=None)
        except OSError as error:
            raise InvalidEntry("envFile", f"{path} cannot be read: {error.strerror}") from None
        except NotText:
            raise InvalidEntry("envFile", f"{path} is not text in a supported encoding; save it as UTF-8") from None
        parsed = dotenv_values(stream=stream, interpolate=False)
        values = {name: value for name, value in parsed.items() if value is not None}
        self.secrets |= values
        return values
