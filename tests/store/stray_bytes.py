"""Whether SQLite leaves stray bytes depends on how commits are batched, so tests plant some to be certain."""

import struct


def plant_in_unused_space(path, text, every=1):
    """Writes `text` between the cell pointers and the cells of a closed database's leaf pages."""
    data = bytearray(path.read_bytes())
    size = int.from_bytes(data[16:18])
    for start in range(size, len(data), size * every):
        kind, cells, content = struct.unpack_from(">BxxHH", data, start)
        # In the middle, where small changes to the page do not overwrite it.
        middle = (8 + 2 * cells + content) // 2
        if kind in (10, 13) and middle + len(text) <= content:
            data[start + middle : start + middle + len(text)] = text
    path.write_bytes(data)
