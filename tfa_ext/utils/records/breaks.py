"""Marks a record that does not follow on from its environment's previous one.

The mark is one more feature, put in front as an example of its own. Protobuf merges the two, and
readers that do not ask for the feature, such as stock's, never see it.
"""

import itertools

import numpy as np

# An example whose one feature, `tfa_ext:break`, is the int64 1.
_MARK = b"\n\x18\n\x16\n\rtfa_ext:break\x12\x05\x1a\x03\n\x01\x01"


def mark(record: bytes) -> bytes:
    """The record with the mark."""
    return record if record.startswith(_MARK) else _MARK + record


def find(records: list[bytes]) -> np.ndarray:
    """Which records have the mark."""
    return np.fromiter(map(bytes.startswith, records, itertools.repeat(_MARK)), bool, len(records))
