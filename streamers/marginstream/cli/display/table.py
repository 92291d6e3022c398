"""Formats a table as aligned lines of text."""

from collections.abc import Container, Sequence


def format_table(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """One line per row, with two spaces between columns. ``right_aligned`` holds column indices.

    >>> format_table([["name", "rows", "note"], ["a", "7", ""]], right_aligned=[1])
    ['name  rows  note', 'a        7']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if index in right_aligned else str.ljust for index in range(len(widths))]
    return [
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def format_titled_table(title: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """A blank line, the title, and the indented table."""
    return ["", f"{title}:", *(f"  {line}" for line in format_table(rows))]
