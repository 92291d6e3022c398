"""Decodes JSON messages with known keys into msgspec structs, several times faster than into dicts."""

import math
import struct
from collections.abc import Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from marginstream.io.parsing.arrow import Floats

_FLOAT_BYTES = 8


class TypedJsonDecoder:
    """A decoder for objects that have only the given fields. Top-level ``numeric_names`` must be numbers.

    The constructor raises ValueError for a name that msgspec does not support.
    """

    def __init__(self, numeric_names: Sequence[str], other_names: Sequence[str]) -> None:
        # A dotted name is either a literal key or a path into an object, so both keys are allowed.
        paths = [*other_names, *(name for name in numeric_names if "." in name)]
        self._other_keys = dict.fromkeys(key for path in paths for key in (path, path.partition(".")[0]))
        self._numeric_keys = [name for name in numeric_names if name not in self._other_keys]
        keys = [*self._numeric_keys, *self._other_keys]
        self.key_count = len(keys)
        self._attributes = {key: f"f{index}" for index, key in enumerate(keys)}
        fields: list[tuple[str, Any, Any]] = [
            *((self._attributes[key], float, math.nan) for key in self._numeric_keys),
            *((self._attributes[key], Any, None) for key in self._other_keys),
        ]
        record_type = msgspec.defstruct(
            "Record",
            fields,
            rename={attribute: key for key, attribute in self._attributes.items()},
            forbid_unknown_fields=True,
            gc=False,
        )
        self._decode_record = msgspec.json.Decoder(record_type).decode
        # Packing the other values too, as booleans, is faster than selecting the numbers.
        # The final "0d" pads a row to a multiple of 8 bytes.
        self._row_struct = struct.Struct(f"{len(self._numeric_keys)}d{len(self._other_keys)}?0d")

    def decode_columns(self, messages: Sequence[Any]) -> tuple[dict[str, Floats], dict[str, list[Any]]]:
        """Return the numeric columns and the other columns. Raise ValueError if a message does not match."""
        records = list(map(self._decode_record, messages))
        packed = b"".join(starmap(self._row_struct.pack, map(msgspec.structs.astuple, records)))
        matrix = np.frombuffer(packed).reshape(len(records), self._row_struct.size // _FLOAT_BYTES)
        numeric_columns = dict(zip(self._numeric_keys, matrix[:, : len(self._numeric_keys)].T, strict=True))
        other_columns = {
            key: list(map(attrgetter(self._attributes[key]), records)) for key in self._other_keys
        }
        return numeric_columns, other_columns
