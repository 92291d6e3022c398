"""Parses locale-formatted numbers. A missing value is parsed as NaN, and an invalid one as infinity."""

import math
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginstream.io.errors import RejectKind, truncate_text
from marginstream.io.parsing import arrow

MISSING_TOKENS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})
"""Lower-case cells that mean a missing value in any field."""
_NUMERIC_ONLY_TOKENS = {"none", "nil", "missing", "n.a.", "nat", "-", "--", "\u2013", "\u2014", "."}
MISSING_NUMBER_TOKENS = MISSING_TOKENS | _NUMERIC_ONLY_TOKENS
"""The same for numeric fields. The additional tokens are valid values of a categorical field."""
UNKNOWN_MARK = ""
"""The decimal mark of a column in which no cell has determined it."""

_BOOLEANS = {"true": 1.0, "false": 0.0}
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
# The next four tables are keyed by decimal mark. A grouped number has thousands separators.
_UNGROUPED = {mark: rf"[-+]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}" for mark in ".,"}
_GROUPED = {
    ".": r"[-+]?[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*(?:,[0-9]{3})+|(?:[ '\u2019][0-9]{3})+)(?:\.[0-9]*)?",
    ",": r"[-+]?[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+|(?:[ '\u2019][0-9]{3})+)(?:,[0-9]*)?",
}
_NUMBER = {mark: re.compile(f"{_UNGROUPED[mark]}|{_GROUPED[mark]}") for mark in ".,"}
_TO_FLOAT_SYNTAX = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
_MAX_NUMBER_LENGTH = 1100  # Characters; the exact decimal expansion of any float64 is shorter.
_MAX_QUOTED_LENGTH = 40  # Characters of a cell in a reject's reason; enough to recognize it.


def parse_number(text: str, decimal_mark: str = ".", unit: str = "") -> float:
    """Parse one cell, which may include ``unit``. Return NaN if it is missing, infinity if it is invalid.

    >>> parse_number("1.234,5", ","), parse_number("(12)"), parse_number("3 kg", unit="kg")
    (1234.5, -12.0, 3.0)
    >>> parse_number("n/a"), parse_number("about 3")
    (nan, inf)
    """
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip("\0").strip()
    lowercase = text.lower()
    if lowercase in MISSING_NUMBER_TOKENS or re.fullmatch(r"[-+]?nan(\(\w*\))?", lowercase):
        return math.nan
    if lowercase in _BOOLEANS:
        return _BOOLEANS[lowercase]
    if len(text) > _MAX_NUMBER_LENGTH:
        return math.inf
    if unit:
        text = text.replace(unit, "", 1).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if decimal_mark == UNKNOWN_MARK:
        if is_ambiguous(text) and "," in text:
            return math.inf
        decimal_mark = "." if _NUMBER["."].fullmatch(text) else ","
    if not _NUMBER[decimal_mark].fullmatch(text):
        return math.inf
    return float(text.translate(_TO_FLOAT_SYNTAX[decimal_mark]))


def is_ambiguous(text: str) -> bool:
    """Return whether a number's only mark could be a decimal mark or a thousands separator, as in 1,234."""
    return re.fullmatch(r"\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*", text) is not None


def detect_decimal_mark(text: str) -> str:
    """Return the only decimal mark with which a cell is a number, ignoring a unit, or else `UNKNOWN_MARK`."""
    match = re.fullmatch(r"[^\d.,]{0,4}([\d.,](?:[\d.,\s']{0,40}\d)?(?:[eE][-+]?\d+)?)[^\d]{0,8}", text)
    if match is None:
        return UNKNOWN_MARK
    number = unicodedata.normalize("NFKC", match[1])
    valid_marks = [mark for mark in ".," if _NUMBER[mark].fullmatch(number)]
    return valid_marks[0] if len(valid_marks) == 1 else UNKNOWN_MARK


def parse_numbers(
    texts: pa.Array, decimal_mark: str, unit: str = "", missing_tokens: Collection[str] = ()
) -> arrow.Floats:
    """Vectorized `parse_number`. Arrow parses the ungrouped numbers, and Python each other unique cell."""
    if decimal_mark != ",":
        with suppress(pa.ArrowInvalid):
            return arrow.to_numpy(texts.cast(pa.float64()), np.float64, np.nan)
    texts = pc.ascii_trim_whitespace(texts)
    is_ungrouped = arrow.match_regex(texts, f"^{_UNGROUPED[decimal_mark or '.']}$")
    values = np.empty(len(texts))
    ungrouped = pc.replace_substring(texts.filter(arrow.from_numpy(is_ungrouped)), ",", ".")
    values[is_ungrouped] = arrow.to_numpy(ungrouped.cast(pa.float64()), np.float64)
    other_texts, indices = arrow.factorize_strings(texts.filter(arrow.from_numpy(~is_ungrouped)))
    other_values = [
        math.nan if text in missing_tokens else parse_number(text, decimal_mark, unit) for text in other_texts
    ]
    values[~is_ungrouped] = np.array([*other_values, math.nan])[indices]
    return values


def diagnose_cell(text: str, decimal_mark: str) -> tuple[str, RejectKind]:
    """Return the reason and the kind of the reject for a cell that was parsed as infinity."""
    text = text.strip()
    if re.fullmatch(rf"[-+]?inf(inity)?|{_UNGROUPED[decimal_mark or '.']}", text, re.IGNORECASE):
        return "the value is infinite", RejectKind.OTHER
    cell = repr(truncate_text(text, _MAX_QUOTED_LENGTH))
    if decimal_mark == UNKNOWN_MARK and is_ambiguous(text):
        return f"the comma in {cell} may mark decimals or thousands; give --decimal", RejectKind.DECIMAL_MARK
    if decimal_mark != UNKNOWN_MARK and detect_decimal_mark(text) not in (UNKNOWN_MARK, decimal_mark):
        return f"{cell} is not a number with the decimal mark {decimal_mark!r}", RejectKind.DECIMAL_MARK
    return f"{cell} is not a number", RejectKind.NOT_A_NUMBER
