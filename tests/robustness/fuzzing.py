"""Seeded, so that every run tries the same inputs. HEADRACE_FUZZ_SCALE multiplies their number."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_SCALE = int(os.environ.get("HEADRACE_FUZZ_SCALE", "1"))

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def seeded(examples):
    return settings(
        max_examples=examples * _SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def damaged_bytes(draw, whole):
    damaged = bytearray(whole)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(damaged)))
        insertion = st.binary(max_size=4) | st.sampled_from(
            (b"\xfe" + b"\xff" * 7 + b"\x7f", b"\xfe\xff\xff\xff\x0f")
        )
        damaged[at : at + draw(st.sampled_from((0, 1, 1, 4, 1000)))] = draw(insertion)
    return bytes(damaged)


@st.composite
def damaged_json(draw, whole):
    """With one part, at any depth, replaced or removed."""
    if not (isinstance(whole, dict | list) and whole) or draw(st.integers(0, 9)) == 9:
        return draw(JSON)
    damaged = whole.copy()
    key = draw(st.sampled_from(list(whole) if isinstance(whole, dict) else range(len(whole))))
    if draw(st.integers(0, 5)) == 5:
        del damaged[key]
    else:
        damaged[key] = draw(damaged_json(whole[key]))
    return damaged
