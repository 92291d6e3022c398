"""Prints Markdown tables, and formats the cells that summarise repeated measurements."""

from collections.abc import Iterable, Sequence
from statistics import median


def print_header(title: str, *column_names: str) -> None:
    """Start a table: print `title` as a paragraph, then the header row."""
    print(f"\n{title}\n")
    print_row(*column_names)
    print("|---" * len(column_names) + "|")


def print_row(*cells: object) -> None:
    """Print a row of the current table. A float gets three decimals."""
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def format_median_and_range(values: Sequence[float], format_spec: str) -> str:
    """Return "median (min to max)", with each number formatted by `format_spec`."""
    return f"{median(values):{format_spec}} ({min(values):{format_spec}} to {max(values):{format_spec}})"


def format_ratio(numerators: Iterable[float], denominators: Iterable[float], decimals: int = 1) -> str:
    """Return the median and range of the ratios of paired measurements. A single pair has no range."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    format_spec = f".{decimals}f"
    return format_median_and_range(ratios, format_spec) if len(ratios) > 1 else format(ratios[0], format_spec)
