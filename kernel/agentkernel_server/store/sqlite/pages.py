"""Zeroes the unused space of one SQLite page. https://sqlite.org/fileformat2.html describes the layout."""

import struct

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_HEADER_BYTES = {_INDEX_INTERIOR: 12, _TABLE_INTERIOR: 12, _INDEX_LEAF: 8, _TABLE_LEAF: 8}
_HEADER = struct.Struct(">BHHHB")
_FREEBLOCK = struct.Struct(">HH")
_ZEROS = bytes(65536)

Span = tuple[int, int]


def zero_unused(page: bytes) -> bytearray | None:
    """Returns the page with its unused space zeroed, or `None` if it needs no change or is not a b-tree page.

    `page` excludes the reserved bytes. It must not be the first page, which holds only the schema.
    """
    if page[0] not in _HEADER_BYTES:
        return None
    kind, first_freeblock, cell_count, content_start, fragmented = _HEADER.unpack_from(page)
    content_start = content_start or 65536
    pointers_end = _HEADER_BYTES[kind] + 2 * cell_count
    if not pointers_end <= content_start <= len(page):
        return None
    try:
        freeblocks = _freeblocks(page, first_freeblock)
        unused = [(pointers_end, content_start), *((start + _FREEBLOCK.size, end) for start, end in freeblocks)]
        if all(_ZEROS.startswith(page[start:end]) for start, end in unused):
            return None
        pointers = struct.unpack_from(f">{cell_count}H", page, _HEADER_BYTES[kind])
        cells = [(start, _cell_end(page, kind, start)) for start in pointers]
    except (IndexError, ValueError, struct.error):
        return None
    # Another kind of page, or a damaged one, can start with the same byte. Its sizes will then not add up exactly.
    if _bytes_between(sorted(cells + freeblocks), content_start, len(page)) != fragmented:
        return None
    zeroed = bytearray(page)
    for start, end in unused:
        zeroed[start:end] = bytes(end - start)
    return zeroed


def _freeblocks(page: bytes, start: int) -> list[Span]:
    blocks = []
    while start:
        following, size = _FREEBLOCK.unpack_from(page, start)
        if size < _FREEBLOCK.size or 0 < following < start + size:
            raise ValueError("not a chain of free blocks")
        blocks.append((start, start + size))
        start = following
    return blocks


def _cell_end(page: bytes, kind: int, start: int) -> int:
    size, at = _varint(page, start + 4 if kind in (_INDEX_INTERIOR, _TABLE_INTERIOR) else start)
    if kind == _TABLE_INTERIOR:
        return at
    usable = len(page)
    if kind == _TABLE_LEAF:
        _, at = _varint(page, at)
        max_local = usable - 35
    else:
        max_local = (usable - 12) * 64 // 255 - 23
    if size <= max_local:
        return max(at + size, start + 4)
    # The rest of the payload is on overflow pages, and the cell ends with the number of the first.
    min_local = (usable - 12) * 32 // 255 - 23
    local = min_local + (size - min_local) % (usable - 4)
    return at + (local if local <= max_local else min_local) + 4


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Returns the value, and the offset after it."""
    value = 0
    for at in range(start, start + 8):
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    return value << 8 | page[start + 8], start + 9


def _bytes_between(spans: list[Span], first: int, last: int) -> int | None:
    """Returns how many bytes of the range no span covers, or `None` if spans overlap or leave the range."""
    uncovered, at = 0, first
    for start, end in (*spans, (last, last)):
        if start < at:
            return None
        uncovered, at = uncovered + start - at, end
    return uncovered
