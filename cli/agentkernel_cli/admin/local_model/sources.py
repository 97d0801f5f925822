"""Turns the user's choice of model into a GGUF file on this machine."""

import os
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from agentkernel_cli.admin.local_model.child import Child
from agentkernel_server.errors import SetupError

USE_A_PROVIDER = "use another provider by setting OPENAI_API_KEY or ANTHROPIC_API_KEY, or --base-url and --model"

DEFAULT_REPO = "ibm-granite/granite-4.0-350m"
_DEFAULT_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
_DEFAULT_TRAINED_TOKENS = 32768
# Give this file a new name whenever the converter's output changes, or caches will keep the old one.
_DEFAULT_FILE = f"granite-4.0-350m-{_DEFAULT_REVISION[:8]}-q8_0.gguf"

_HUB_SPEC = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*):(?P<file>[^\\:]+)", re.ASCII)
_SPLIT_FILE = re.compile(r"-\d{5}-of-\d{5}\.gguf$")


@dataclass(frozen=True, slots=True)
class ModelFile:
    path: Path
    name: str
    hint: str
    """How the user can fix a file that fails to load."""
    trained_tokens: int | None = None
    temperature: float | None = None


@dataclass(frozen=True, slots=True)
class FetchJob:
    target: str
    repo: str
    revision: str
    file: str | None
    """None: convert the repository's safetensors."""


def obtain(spec: str | None) -> ModelFile:
    """Returns the model's file. Uses the network only if the model is not in the cache."""
    if spec is None:
        path = _cached(DEFAULT_REPO, _DEFAULT_REVISION, None)
        name = DEFAULT_REPO.partition("/")[2]
        # A model this small calls tools reliably only when it takes the likeliest token.
        return ModelFile(path, name, "delete the file to download it again", _DEFAULT_TRAINED_TOKENS, temperature=0)
    path = Path(os.path.expanduser(spec)).absolute()
    if os.path.lexists(path) or not (hub := _HUB_SPEC.fullmatch(spec)):
        check_gguf(path, str(path))
        return ModelFile(path, path.stem, "give --local-model a whole GGUF file of a chat model")
    if {"", ".", ".."} & set(hub["file"].split("/")):
        raise SetupError(f"{hub['file']!r} is not a file's path inside a repository: write OWNER/REPO:FILE.gguf.")
    if _SPLIT_FILE.search(hub["file"]):
        raise SetupError(
            f"{spec} is one part of a split model: download all its parts and give --local-model the path of the first."
        )
    path = _cached(hub["repo"], "main", hub["file"])
    return ModelFile(path, path.stem, "delete the file to download it again, or choose another model")


def check_gguf(path: Path, shown_as: str) -> None:
    hint = "give --local-model the path of a .gguf file, or OWNER/REPO:FILE.gguf for one on Hugging Face"
    try:
        if path.exists() and not path.is_file():
            raise SetupError(f"{shown_as} is not a file: {hint}.")
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise SetupError(f"Cannot read {shown_as} ({error.strerror}): {hint}.") from None
    if magic != b"GGUF":
        raise SetupError(f"{shown_as} is not a GGUF file: {hint}.")


def _cache_dir() -> Path:
    if chosen := os.environ.get("AGENTKERNEL_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    return Path(xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache"), "agentkernel").absolute()


def _cached(repo: str, revision: str, file: str | None) -> Path:
    target = _cache_dir() / "models" / repo / (file or _DEFAULT_FILE)
    if not os.path.isfile(target):
        with closing(Child("fetch", FetchJob(str(target), repo, revision, file), capture_stderr=False)) as child:
            if child.reply() is None:
                raise SetupError(
                    f"Preparing {repo} stopped with {child.wait()}: "
                    f"start again with 1 GB of free memory, or {USE_A_PROVIDER}."
                )
    return target
