"""Resolves the field names in options, such as ``--features``, to the fields of the inference sample."""

import difflib
from collections.abc import Iterable

from marginstream.io.errors import InputError, format_list
from marginstream.io.parsing.names import is_selected, normalize_name


class OptionResolver:
    """Matches names to ``field_names``, and collects `warnings` about those that match none.

    A name without a match is returned unchanged. It raises `InputError` if the field ``is_required`` now, or
    if ``has_all_fields`` means that it cannot appear later. Otherwise it adds a warning.
    """

    def __init__(self, field_names: Iterable[str], *, has_all_fields: bool) -> None:
        self._field_names = dict.fromkeys(field_names)
        self._has_all_fields = has_all_fields
        self.warnings: list[str] = []

    def resolve_field(self, option: str, name: str | None, *, is_required: bool = False) -> str | None:
        """Return the field that ``name``, the value of ``option``, denotes. None stays None."""
        if name is None or name in self._field_names:
            return name
        match = next(
            (field for field in self._field_names if normalize_name(field) == normalize_name(name)), None
        )
        if match is None:
            self._report_absent(option, name, is_required)
        return match or name

    def resolve_fields(
        self, option: str, names: Iterable[str], *, is_required: bool = False, allow_absent: bool = False
    ) -> dict[str, None]:
        """Return the fields that ``names`` denote, as an ordered set. An object denotes all its fields.

        With ``allow_absent``, a name without a match causes neither an error nor a warning.
        """
        resolved: dict[str, None] = {}
        for name in names:
            if name in self._field_names:
                matches = [name]
            else:
                matches = [field for field in self._field_names if is_selected(field, [name])]
            if not matches and not allow_absent:
                self._report_absent(option, name, is_required)
            resolved.update(dict.fromkeys(matches or [name]))
        return resolved

    def _report_absent(self, option: str, name: str, is_required: bool) -> None:
        if not self._has_all_fields and not is_required:
            self.warnings.append(f"{option} names {name!r}, which the first records do not have")
            return
        if similar_names := difflib.get_close_matches(name, self._field_names, n=1):
            hint = f"did you mean {similar_names[0]!r}?"
        else:
            hint = f"there are {format_list(map(repr, self._field_names))}"
        raise InputError(f"{option} names {name!r}, but the input has no such column; {hint}")
