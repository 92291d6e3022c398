"""Detects from the start of a file whether it is JSON, and how its records are arranged."""

import re
from typing import Literal

from marginstream.io.errors import InputError
from marginstream.io.files import blocks

JsonFormat = Literal["json_lines", "json_objects", "json_arrays"]

_LEADING_COMMENTS = re.compile(rb"(?:\s*+(?://|```|#).*)*+\s*+")
_JSON_START = re.compile(rb"\{|\[\s*+(?:[\[{\]]|[-\d][^\]\n]*+(?:\]\s*?(?:\n|\Z)|\Z)|\Z)")
_ARRAY_OF_RECORDS = re.compile(rb"\[\s*+(?=([\[{\]]))")
_INDENTED_OBJECT = re.compile(rb'\{[ \t]*\r?\n\s*"')
# An object up to its first array of objects, as in {"count": 2, "data": [{...}, {...}]}.
_WRAPPER_OBJECT = re.compile(rb"\{(?:[^\[{}]|\{[^{}]*+\}|\[[^\[\]{}]*+\])*+\[\s*+(?=\{)")
# The default of pandas' to_json, as in {"x": {"0": 1.5, "1": 2.5}}.
_COLUMN_ORIENTED = re.compile(rb'\{\s*"[^"]*"\s*:\s*\{\s*"0"\s*:[^,{]*,\s*"1"\s*:')


def detect_json_format(
    text: bytes, start: int, *, is_full_sample: bool, is_declared: bool
) -> tuple[JsonFormat, int] | None:
    """Return the format of the text from offset ``start`` and the offset of its records, or None if not JSON.

    Unless it ``is_full_sample``, a single object may be the first line of a pipe instead of a document.
    ``is_declared`` is whether ``--format`` says that the text is JSON.
    """
    comments = _LEADING_COMMENTS.match(text, start)
    start = comments.end() if comments else start
    if not (is_declared or _JSON_START.match(text, start)):
        return None
    if array := _ARRAY_OF_RECORDS.match(text, start):
        return ("json_arrays" if array[1] == b"[" else "json_objects"), array.end()
    body = text[start:].strip()
    object_ends = blocks.find_json_value_ends(body, b"{}", is_final=False)
    is_single_document = is_full_sample and (not len(object_ends) or object_ends[0] == len(body))
    if is_single_document:
        if wrapper := _WRAPPER_OBJECT.match(text, start):
            return "json_objects", wrapper.end()
        if _COLUMN_ORIENTED.match(body):
            raise InputError('the JSON holds columns, not records; in pandas, save it with orient="records"')
    is_concatenated = len(object_ends) > 1 and b"\n" not in body and b"\r" not in body
    return ("json_objects" if is_concatenated or _INDENTED_OBJECT.match(text, start) else "json_lines"), start
