"""The options for reading input, as given on the command line or in Python."""

import codecs
from dataclasses import dataclass

from marginstream.io.errors import InputError

FORMATS = ("csv", "jsonl", "json", "parquet")
DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read records. An option that is None is detected from the first records."""

    features: tuple[str, ...] | None = None
    """The only fields to use as features. The name of an object selects all its fields."""
    ignore: tuple[str, ...] = ()
    """Fields that are not features."""
    label: str | None = None
    """The field with the labels from which the model learns."""
    truth: str | None = None
    """The field with the true classes, which is used only for scoring."""
    keep: tuple[str, ...] | None = None
    """Fields copied to the output: ``("all",)``, ``("none",)``, or by default ids, times and classes."""
    time: str | None = None
    """The field with each row's timestamp."""
    strict: bool = False
    """Raise `InputError` at the first invalid row of a file, instead of rejecting the row."""
    format: str | None = None
    delimiter: str | None = None
    """One character, or a name such as ``tab``. A space matches any run of spaces and tabs."""
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    missing: tuple[str, ...] | None = None
    """Additional tokens and numbers that mean a missing value. Disables the detection of such numbers."""
    date_order: str | None = None
    """``dmy`` or ``mdy``, for dates such as 01/02/2024."""

    def __post_init__(self) -> None:
        for name in ("features", "ignore", "keep", "missing"):  # Any sequence is stored as a tuple.
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        allowed_values = {"format": FORMATS, "decimal": (".", ","), "date_order": ("dmy", "mdy")}
        for name, choices in allowed_values.items():
            if (value := getattr(self, name)) not in (None, *choices):
                expected = " or ".join(map(repr, choices))
                raise InputError(f"--{name.replace('_', '-')} must be {expected}, not {value!r}")
        character = self.delimiter_character
        if character is not None and (
            len(character) != 1 or not character.isascii() or character in '"\r\n\0'
        ):
            raise InputError(
                "--delimiter must be one character, or comma, semicolon, tab, space or pipe, "
                f"not {character!r}"
            )
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "".encode(self.encoding)  # Fails for a codec that is not a text encoding, such as base64.
            except LookupError:
                raise InputError(f"--encoding {self.encoding!r} is unknown; try utf-8 or cp1252") from None

    @property
    def delimiter_character(self) -> str | None:
        """`delimiter`, with a name such as ``tab`` replaced by its character."""
        return None if self.delimiter is None else DELIMITER_NAMES.get(self.delimiter, self.delimiter)
