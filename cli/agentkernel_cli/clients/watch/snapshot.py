"""What a watcher last saw of its folder, so that the next process finds the changes that were made in between.

It is a local file, because a large folder would not fit in the session's store.
"""

import contextlib
import json
import os
import tempfile
from pathlib import Path

from agentkernel_cli.clients.tools.locations import watch_folder
from agentkernel_cli.clients.watch.tree import Scan, fingerprint
from agentkernel_cli.terminal import to_stderr


class Snapshot:
    def __init__(self, session_id: str, root: Path) -> None:
        self._path = watch_folder() / f"{fingerprint(os.fsencode(f'{session_id} {root}'))}.json"
        self._saved: Scan | None = None
        self._has_warned = False

    def load(self) -> Scan | None:
        try:
            stored = json.loads(self._path.read_bytes())
            return Scan(dict(stored["files"]), skipped=set(stored["skipped"]))
        except (OSError, ValueError, LookupError, TypeError):
            to_stderr(f"{self._path} is missing or damaged, so changes since the last watcher stopped are not known.")
            return None

    def save(self, seen: Scan) -> None:
        if seen == self._saved:
            return
        try:
            self._write(json.dumps({"files": seen.files, "skipped": list(seen.skipped)}))
            self._saved = seen
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                to_stderr(
                    f"{self._path} cannot be written ({error.strerror}), so a restart may miss or repeat changes; "
                    "set XDG_STATE_HOME to another folder."
                )

    def _write(self, text: str) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=self._path.parent)
        try:
            with open(descriptor, "w", encoding="ascii") as file:
                file.write(text)
            os.replace(temporary, self._path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)
