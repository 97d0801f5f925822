"""Reads each provider's form of a citation into the protocol's one form."""

from typing import Any, cast

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Citation

MAX_CITATIONS = 256
"""For one reply. Together with the length of a field, this keeps an event small."""
_MAX_LENGTH = 2000
_FIELDS = {
    "url": ("url", "source"),
    "title": ("title", "document_title", "filename"),
    "cited_text": ("cited_text", "content", "snippet"),
    "file_id": ("file_id",),
}


def read_citation(given: Any, offset: int = 0) -> Citation:
    """`offset` is where the text that OpenAI's indexes count in starts. Returns {} if nothing names a source."""
    if isinstance(given, str):
        given = {"url": given}
    fields: Json = given.get("url_citation") or given
    citation: Json = {}
    for name, aliases in _FIELDS.items():
        if value := next((fields[each] for each in aliases if fields.get(each) and type(fields[each]) is str), None):
            citation[name] = value[:_MAX_LENGTH]
    start, end = fields.get("start_index", fields.get("index")), fields.get("end_index", fields.get("index"))
    # OpenRouter sends two zeros when it has no position.
    if citation and type(start) is int and type(end) is int and 0 <= start <= end < 2**31 and end:
        citation |= {"start": offset + start, "end": offset + end}
    return cast(Citation, citation)
