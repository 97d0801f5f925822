"""Scans the folder whenever watchfiles reports activity.

An event is only a reason to scan, since events get lost, repeated and merged. Each folder is watched by itself, because
a recursive watch would follow links, and spend the system's watches on ignored folders such as node_modules.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from watchfiles import Change, awatch

from agentkernel_cli.clients.watch.tracker import Tracker
from agentkernel_cli.clients.watch.tree import Scan
from agentkernel_cli.terminal import one_line, to_stderr

# Some file systems send no events, such as NFS for another machine's writes.
_RESCAN_SECONDS = 30
_POLL_SECONDS = 2


async def scan_on_events(tracker: Tracker, scanned: Callable[[], None]) -> None:
    warned = False
    while True:
        scan = await tracker.refresh()
        scanned()
        try:
            await _watch_folders(tracker, scan, scanned)
        except* (OSError, RuntimeError) as errors:
            error = errors.exceptions[0]
            # watchfiles also fails if a folder has just gone, or an event's path is not UTF-8. Those errors pass.
            passes = isinstance(error, FileNotFoundError) or "Unable to decode path" in str(error)
            if not (passes or warned):
                warned = True
                to_stderr(
                    f"File events are unavailable ({one_line(str(error))[:200]}), so the folder is scanned every "
                    f"{_POLL_SECONDS} seconds. On Linux, raise fs.inotify.max_user_watches and max_user_instances."
                )
            await asyncio.sleep(0.1 if passes else _POLL_SECONDS)


async def _watch_folders(tracker: Tracker, scan: Scan, scanned: Callable[[], None]) -> None:
    """Returns when the set of folders has changed."""
    folders = scan.folders
    paths = {path for folder in folders if _is_utf8(path := str(tracker.root / folder))}
    if not paths:
        raise OSError("the folder's path is not UTF-8")
    events = awatch(
        *paths,
        watch_filter=None,
        recursive=False,
        rust_timeout=250,
        yield_on_timeout=True,
        ignore_permission_denied=False,
    )
    # The first scan is due at once, for what changed before the watches were in place.
    rescan_at = 0.0
    async with contextlib.aclosing(events):
        async for batch in events:
            names = (path.removeprefix(f"{tracker.root}/") for _, path in batch)
            if time.monotonic() < rescan_at and all(name in scan.skipped for name in names):
                continue
            scan = await tracker.refresh()
            scanned()
            rescan_at = time.monotonic() + _RESCAN_SECONDS
            # A folder that was deleted and created again has lost its watch.
            if scan.folders != folders or any(kind == Change.deleted and path in paths for kind, path in batch):
                return


def _is_utf8(path: str) -> bool:
    return path.encode(errors="replace").decode() == path
