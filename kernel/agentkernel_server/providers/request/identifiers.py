"""Tool names and call ids in forms that every API accepts. The mappings are deterministic."""

import re
import string
from hashlib import blake2b

from agentkernel_server.model.messages import Message

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_MAPPED = re.compile(r"_x[0-9a-f]{8}$")
_ALPHABET = string.ascii_letters + string.digits


def wire_name(name: str) -> str:
    # A name that looks mapped is mapped too, or it could clash with a mapped name.
    if _PORTABLE.fullmatch(name) and not _MAPPED.search(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", stem):
        stem = f"_{stem}"
    return f"{stem[:54]}_x{blake2b(name.encode(), digest_size=4).hexdigest()}"


def wire_id(call_id: str, caller: Message, source: str) -> str:
    """Returns the provider's own id if it made the call. Otherwise nine letters or digits, as Mistral requires."""
    if caller.replay.get("source") == source and (own := caller.replay.get("ids", {}).get(call_id)):
        return str(own)
    # Imported histories reuse ids from turn to turn.
    digest = blake2b(f"{caller.message_id} {call_id}".encode(), digest_size=9).digest()
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in digest)
