"""Detects the character encoding of a text file from its first bytes."""

import codecs

from marginstream.io.errors import InputError

PARQUET_SIGNATURE = b"PAR1\x15"
"""The magic bytes and the start of a page header, since a text file could start with PAR1 too."""

# The encodings in which spreadsheets and Windows programs save text.
_CANDIDATE_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "cp949", "cp950"),
]
_MAX_NUL_FRACTION = 0.25  # Mostly-ASCII text in UTF-16 is about half NUL bytes.
_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    PARQUET_SIGNATURE: "Parquet, which can be read only from a plain file",
}


def detect_encoding(data: bytes, max_sample_bytes: int) -> str:
    """Return the codec name for the start of ``data``. Raise `InputError` if it is not text."""
    for signature, description in _BINARY_FORMATS.items():
        if data.startswith(signature):
            raise InputError(f"this is {description}")
    sample = data[:max_sample_bytes]
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if sample.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    if sample.count(0) < _MAX_NUL_FRACTION * len(sample):
        lines = sample.splitlines()
        if len(sample) == max_sample_bytes:
            lines.pop()  # It may end in the middle of a character.
        sample = b"\n".join(line for line in lines if not line.isascii())  # ASCII fits every candidate.
        if "\ufffd" not in sample.decode(errors="replace")[:-1]:
            return "utf-8"

    import charset_normalizer

    matches = charset_normalizer.from_bytes(sample, cp_isolation=_CANDIDATE_ENCODINGS)
    if (best := matches.best()) is None:
        raise InputError("this is not text in a common encoding; if it is text, give --encoding")
    # A few accented letters fit many code pages equally well, and cp1252 is by far the most common.
    fits_cp1252 = any(
        "cp1252" in match.could_be_from_charset and match.chaos <= best.chaos for match in matches
    )
    return codecs.lookup("cp1252" if fits_cp1252 else best.encoding).name
