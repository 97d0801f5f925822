"""The child process that downloads a model into the cache. The cached file is either complete or absent."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import httpx2
import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from agentkernel_cli.admin.local_model import convert
from agentkernel_cli.admin.local_model.child import Reply, print_status, run_job
from agentkernel_cli.admin.local_model.sources import USE_A_PROVIDER, FetchJob, check_gguf
from agentkernel_server.errors import SetupError


class _ProgressBar(tqdm):
    """Hugging Face's bar is hidden outside a terminal, so a download looks like a hang. This bar just updates less."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"desc": None, "disable": False, "mininterval": 0.1 if sys.stderr.isatty() else 5}
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]


def fetch(job: FetchJob) -> Reply:
    target = Path(job.target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _write_lock(target):
            if not target.is_file():
                with _staging_folder(target) as staging:
                    _publish(_build(job, staging), target)
    except OSError as error:
        raise SetupError(
            f"Cannot write the model to {target.parent} ({error.strerror or error}): "
            "set AGENTKERNEL_CACHE_DIR to a writable folder with room for it."
        ) from None
    return {}


@contextmanager
def _write_lock(target: Path) -> Iterator[None]:
    lock = filelock.FileLock(f"{target}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print_status("Waiting for another process that is downloading the same model ...")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    staging = Path(f"{target}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # We hold the lock, so this is left from an interrupted download.
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _build(job: FetchJob, staging: Path) -> Path:
    if job.file is not None:
        _download(job, [job.file], staging)
        check_gguf(staging / job.file, f"{job.repo}:{job.file}")
        return staging / job.file
    _download(job, [convert.WEIGHTS_FILE, *convert.DESCRIPTION_FILES], staging)
    print_status("Converting the model to GGUF ...")
    convert.granite_to_gguf(staging, staging / "model.gguf", name=job.repo)
    return staging / "model.gguf"


def _download(job: FetchJob, files: list[str], folder: Path) -> None:
    largest = files[0]
    with _hub_errors_explained(job):
        # Offline, this fails at once, whereas a download would first retry for half a minute.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(job.repo, largest, revision=job.revision)).size
        megabytes = f" ({size / 1e6:,.0f} MB)" if size else ""
        print_status(f"Downloading {job.repo}{megabytes} from Hugging Face, once, into {Path(job.target).parent} ...")
        for file in files:
            bar = _ProgressBar if file == largest else hub.utils.silent_tqdm  # type: ignore[attr-defined]
            hub.hf_hub_download(job.repo, file, revision=job.revision, local_dir=folder, tqdm_class=bar)


@contextmanager
def _hub_errors_explained(job: FetchJob) -> Iterator[None]:
    try:
        yield
        return
    except errors.GatedRepoError:
        cause, hint = "the repository is gated", "accept its terms on Hugging Face and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        cause, hint = "no such repository is visible", "check its name, set HF_TOKEN if it is private"
    except errors.RemoteEntryNotFoundError:
        cause, hint = "the repository has no such file", "check the file's name"
    except errors.HfHubHTTPError as error:
        cause, hint = f"Hugging Face answered {error.response.status_code}", "try again later"
    except errors.OfflineModeIsEnabled:
        cause, hint = "HF_HUB_OFFLINE is set", "unset it for the first start"
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.FileMetadataError):
        cause, hint = "Hugging Face is out of reach", "connect to the internet for the first start"
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # A disk error, not a network error.
        # The hub's client reports a short file as a bare OSError, and its Xet transport raises RuntimeError.
        cause, hint = str(error).partition("\n")[0].rstrip(".") or type(error).__name__, "try again"
    wanted = job.repo if job.file is None else f"{job.repo}:{job.file}"
    raise SetupError(f"Cannot download {wanted} ({cause}): {hint}, or {USE_A_PROVIDER}.")


def _publish(built: Path, target: Path) -> None:
    # Without fsync, a power cut could leave an incomplete file under the final name.
    with built.open("r+b") as file:
        os.fsync(file.fileno())
    built.replace(target)


if __name__ == "__main__":
    hub.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    run_job(lambda job: fetch(FetchJob(**job)))
