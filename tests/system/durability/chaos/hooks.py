"""Searches for the marker that is in the inputs, results and answers of screened sessions until the hook masks it."""

import json

from tests.runtime.privacy.traces import stored_traces
from tests.system.durability.screening import MARK

VIOLATIONS = ("unscreened texts sent to the model", "unscreened texts sent to clients", "unscreened texts stored")
HOOKS = dict.fromkeys(("input", "tool_result", "output"), "mask")


def audit_traffic(frames, requests, counts):
    counts["unscreened texts sent to the model"] = sum(MARK.encode() in request.raw for request in requests)
    counts["unscreened texts sent to clients"] = sum(MARK in json.dumps(frame) for frame in frames)


async def audit_storage(deployment, folder, counts):
    """Counts the files and tables that have the marker."""
    counts["unscreened texts stored"] = len(await stored_traces(deployment, folder, MARK))
