"""Field names: deduplication, and matching that ignores case, spaces and underscores."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def normalize_name(name: str) -> str:
    """Return the key by which names are compared: NFKC, case-folded, without whitespace or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a name.

    >>> split_words("deviceID"), split_words("Time (s)")
    (['device', 'id'], ['time', 's'])
    """
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_leaf_words(name: str) -> list[str]:
    """Return the words of the last component of a dotted name, or ``[""]`` if it has none."""
    return split_words(name.rpartition(".")[2]) or [""]


def is_selected(field_name: str, selectors: Iterable[str]) -> bool:
    """Return whether any of ``selectors``, from an option, names the field or an object that contains it.

    >>> is_selected("pos.x", ["POS"]), is_selected("position", ["pos"])
    (True, False)
    """
    path = normalize_name(field_name) + "."
    return any(path.startswith(normalize_name(selector) + ".") for selector in selectors)


def make_unique_names(header: Sequence[str]) -> tuple[str, ...]:
    """Return a unique, non-empty name for each cell of ``header``.

    >>> make_unique_names(["", " a", "a"])
    ('column1', 'a', 'a_2')
    """
    cells = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    header_names = set(cells)
    names: dict[str, None] = {}
    last_suffixes: dict[str, int] = {}
    for column_number, cell in enumerate(cells, 1):
        name = stem = cell or f"column{column_number}"
        # A generated name must not collide with a later cell of the header either.
        while name in names or (name != cell and name in header_names):
            last_suffixes[stem] = last_suffixes.get(stem, 1) + 1
            name = f"{stem}_{last_suffixes[stem]}"
        names[name] = None
    return tuple(names)


class NameResolver:
    """Maps a field name to its canonical spelling: the first of ``known_names`` that normalizes equally."""

    def __init__(self, known_names: Iterable[str] = ()) -> None:
        self._known_names = dict.fromkeys(known_names)
        self._canonical_names = {normalize_name(name): name for name in reversed(self._known_names)}

    def resolve_name(self, name: str) -> str:
        """Return the canonical spelling, or ``name`` itself if it is known or matches no known name."""
        return name if name in self._known_names else self._canonical_names.get(normalize_name(name), name)

    def resolve_column_names(self, names: Sequence[str]) -> list[str]:
        """Resolve the names of one table and keep them unique: ``t`` and ``T`` remain two columns."""
        used_names = set(names)
        resolved_names = []
        for name in names:
            canonical_name = self.resolve_name(name)
            resolved_names.append(name if canonical_name in used_names else canonical_name)
            used_names.add(canonical_name)
        return resolved_names
