"""Helpers for the fuzz tests. Runs are seeded and short, unless FUZZ_EXAMPLES asks for that many random examples."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

ODD_VALUES = [None, True, 0, -1, 2**63, 2**70, 1e308, 0.5, "", " ", "\0", "\ud800", "\u2028", "x" * 600, [], {}]
json_values = st.recursive(
    st.sampled_from(ODD_VALUES) | st.integers(-3, 300) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


def fuzz(examples):
    asked = os.environ.get("FUZZ_EXAMPLES")
    return settings(
        max_examples=int(asked or examples),
        derandomize=not asked,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def damaged(draw, originals, insertions):
    """One of the originals, with a few spans removed, repeated or overwritten."""
    data = draw(originals)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 8, 64, len(data)]))
        span = draw(st.sampled_from([b"", data[start:end] * 2, *insertions]) | st.binary(max_size=3))
        data = data[:start] + span + data[end:]
    return data


def places_in(value):
    """Yields `(container, key)` for every item nested in `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@st.composite
def changed(draw, originals, values=json_values):
    """A copy of one of the originals, in which a few nested items are removed or replaced."""
    document = copy.deepcopy(draw(originals))
    for _ in range(draw(st.integers(1, 3))):
        if places := list(places_in(document)):
            container, key = places[draw(st.integers(0, len(places) - 1))]
            if draw(st.integers(0, 4)):
                container[key] = copy.deepcopy(draw(values))
            else:
                del container[key]
    return document
