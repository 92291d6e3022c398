"""Detects the header, the column names and the first data row among the first rows of a table.

A cell is a value (a number, date, boolean or array), a missing-value token, or else a word.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from marginstream.io.files.detection.dialect import COMMENT_PREFIX, PATTERN_SAMPLE_LINES, Row
from marginstream.io.parsing import numbers
from marginstream.io.parsing.names import make_unique_names

_ROW_NAME_COLUMN = "row_name"
_COMPARED_ROWS = 3  # The data rows with which a header of numbers is compared.
_MAX_SHORT_ROW_FRACTION = 0.05  # Malformed rows that may match the length of a header without row names.
_MIN_INDEX_HEADER_CELLS = 4  # A shorter row such as 0,1,2 may be data.
_MIN_EVENLY_SPACED_HEADER_CELLS = 5  # A shorter row may be evenly spaced by chance.
_STEP_DECIMALS = 6  # Removes the rounding error from a difference such as 0.3 - 0.2.

_VALUE = re.compile(r"[-+\u2212$€£(\[]{0,2}\s?[.,]?\d[\d\W]*(?:[eET][\d\W]+Z?)?|(?i:true|false|-?inf)")
_UNIT = re.compile(
    r"[\[(].*[\])]|[-%]?|(deg|°).*|\w{1,4}/\w{1,4}|[mckµu]?[smg]|k?[WV]h?|[hk]?Pa|Hz|ppm|bar|-|USD"
)
_FRACTIONAL_NUMBER = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_YEAR = re.compile(r"(19|20)\d\d")


def get_modal_cell_count(rows: Sequence[Row]) -> int:
    """Return the most common length of the rows that are not comments, and the greater one in a tie."""
    counts = Counter(len(row) for row in rows if not _is_comment(row)) or Counter(map(len, rows))
    return max(counts, key=lambda cell_count: (counts[cell_count], cell_count))


def detect_header(
    rows: list[Row], title_indices: Collection[int], has_header: bool | None
) -> tuple[Row | None, int]:
    """Return the header, or None if there is none, and the index of the first data row.

    ``title_indices`` are the rows that are formatted like a title, and ``has_header`` is ``--header``.
    Below the header, all but comments and a row of units is data, so that an invalid row is reported.
    """
    cell_count = get_modal_cell_count(rows)
    if has_header is False:
        return None, next(
            index for index, row in enumerate(rows) if len(row) == cell_count or _is_mostly_values(row)
        )
    body = [row for row in rows if len(row) == cell_count][-PATTERN_SAMPLE_LINES:]
    body = body[1:] or body  # The first may be the header.
    numeric_columns = [
        column for column in range(cell_count) if _is_numeric_column([row[column] for row in body])
    ]
    if numeric_columns:
        data_indices = (
            index for index, row in enumerate(rows) if _is_data_row(row, cell_count, numeric_columns)
        )
        data_index = next(data_indices, len(rows))
    else:
        data_index = _find_first_text_data_row(rows, cell_count)

    if candidates := [index for index in range(data_index) if _may_be_header(rows[index], body)]:
        header_index = _select_header(rows, candidates, title_indices, cell_count)
        return _strip_comment_prefix(rows[header_index], cell_count), _skip_annotations(
            rows, header_index, cell_count
        )
    if data_index < len(rows):
        following_rows = rows[data_index + 1 : data_index + 1 + _COMPARED_ROWS]
        if has_header or _is_numeric_header(rows[data_index], following_rows, numeric_columns):
            return rows[data_index], data_index + 1
    return None, next((index for index in range(data_index) if _is_mostly_values(rows[index])), data_index)


def create_column_names(header: Row | None, data_rows: Sequence[Row], cell_count: int) -> tuple[str, ...]:
    """Return a unique name for each column, except the unnamed, empty ones after trailing delimiters."""
    if header is None:
        return make_unique_names([""] * cell_count)
    complete_rows = [row for row in data_rows if len(row) == cell_count]
    used_count = _count_used_columns(complete_rows)
    while len(header) > used_count and not _has_content(header[-1]):
        header = header[:-1]
    first_cells = [row[0] for row in complete_rows]
    has_row_names = len(set(first_cells)) == len(first_cells) and not any(
        map(_FRACTIONAL_NUMBER.fullmatch, first_cells)
    )
    if not has_row_names:
        return make_unique_names(header)
    # R writes no header cell for its row names. Rows as short as the header indicate another cause.
    short_row_count = sum(len(row) == len(header) for row in data_rows)
    if len(header) == used_count - 1 and short_row_count <= _MAX_SHORT_ROW_FRACTION * len(data_rows):
        header = ["", *header]
    return make_unique_names([header[0] or _ROW_NAME_COLUMN, *header[1:]])


def is_totals_label(cell: str) -> bool:
    """Return whether a first cell marks its row as a spreadsheet's row of totals."""
    return cell.strip(" :").lower() in ("total", "totals", "grand total")


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and cell.lower() not in numbers.MISSING_NUMBER_TOKENS


def _has_content(cell: str) -> bool:
    return any(map(str.isalnum, cell))


def _is_comment(row: Row) -> bool:
    return COMMENT_PREFIX.match(row[0]) is not None


def _is_mostly_values(row: Row) -> bool:
    return not _is_comment(row) and 2 * sum(map(_is_value, row)) > len(row)


def _is_numeric_column(cells: Sequence[str]) -> bool:
    return sum(map(_is_value, cells)) > sum(map(_is_word, cells))


def _is_units_row(row: Row) -> bool:
    return not any(map(_is_value, row)) and 2 * sum(_UNIT.fullmatch(cell) is not None for cell in row) > len(
        row
    )


def _count_filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def _count_used_columns(rows: Sequence[Row]) -> int:
    """Return the number of columns up to the last one with content, and at least 1."""
    counts = range(len(rows[0]), 0, -1)
    return next((count for count in counts if any(_has_content(row[count - 1]) for row in rows)), 1)


def _is_data_row(row: Row, cell_count: int, numeric_columns: Sequence[int]) -> bool:
    """Return whether the row's numeric columns hold mainly values, or only tokens such as NA."""
    if len(row) != cell_count:
        return False
    cells = [row[column] for column in numeric_columns]
    value_count, word_count = sum(map(_is_value, cells)), sum(map(_is_word, cells))
    return value_count >= max(1, word_count) or (
        not word_count and all(cell not in ("", "-") for cell in cells)
    )


def _find_first_text_data_row(rows: Sequence[Row], cell_count: int) -> int:
    """Return the index of the first data row of a table without numeric columns.

    The first full row is data if most of its cells recur in their columns, and otherwise the header.
    """
    full_indices = (
        index
        for index, row in enumerate(rows)
        if len(row) >= cell_count - 1 and _count_filled_cells(row) > cell_count / 2
    )
    first_index = next(full_indices, 0)
    later_rows = [row for row in rows[first_index + 1 :] if len(row) == cell_count]
    recurring_count = sum(
        any(row[column] == cell for row in later_rows)
        for column, cell in enumerate(rows[first_index][:cell_count])
    )
    return first_index if 2 * recurring_count > cell_count else first_index + 1


def _may_be_header(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a row above the data has a plausible shape for the header of the rows in ``body``."""
    cell_count, used_count = len(body[0]), _count_used_columns(body)
    if len(row) != cell_count and _is_mostly_values(row):
        return False
    if _is_comment(row) and len(_strip_comment_prefix(row, cell_count)) != cell_count:
        return False
    if len(row) == 1:
        # One column is split in two by row names or by decimal commas. Above more, a single cell is a title.
        return used_count == 1 or (used_count == 2 and not any("." in data_row[0] for data_row in body))
    return 2 * _count_filled_cells(row) >= used_count


def _select_header(
    rows: Sequence[Row], candidates: list[int], title_indices: Collection[int], cell_count: int
) -> int:
    """Return the index of the best header among ``candidates``."""

    def compute_rank(index: int) -> tuple[bool, bool, bool, int, int]:
        row, is_title = rows[index], index in title_indices
        is_below_header = index - 1 in candidates and index - 1 not in title_indices
        return (
            not (is_below_header and _is_units_row(row)),
            abs(len(row) - cell_count) <= 1,
            not is_title,
            sum(_is_word(cell) and _has_content(cell) for cell in row),
            index if is_title else -index,  # A tie goes to the last title, or to the first other row.
        )

    return max(candidates, key=compute_rank)


def _strip_comment_prefix(row: Row, cell_count: int) -> Row:
    """Return a header without the ``#`` that numpy's savetxt writes before it."""
    if row[0] == "#":
        return row[1:] if len(row) > cell_count else row
    return [row[0].removeprefix("#").strip(), *row[1:]]


def _skip_annotations(rows: Sequence[Row], header_index: int, cell_count: int) -> int:
    """Return the index of the first row below the header that is neither a comment nor its row of units."""
    for index, row in enumerate(rows[header_index + 1 :], header_index + 1):
        if len(row) != cell_count:
            is_annotation = _is_comment(row)
        else:
            is_annotation = (
                index == header_index + 1 and _is_units_row(row) and _count_filled_cells(row) > cell_count / 2
            )
        if not is_annotation:
            return index
    return len(rows)


def _is_numeric_header(row: Row, following_rows: Sequence[Row], numeric_columns: Sequence[int]) -> bool:
    """Return whether a row of numbers is a header, such as pandas' 0,1,2 or a row of years or wavelengths."""
    values = list(filter(_is_value, row))
    if not following_rows or not values:
        return False
    if len(values) > 2 and any(len(_compute_steps(other)) <= 1 for other in following_rows):
        return False  # The data rows are evenly spaced too.
    if values == [str(index) for index in range(len(values))]:
        has_fractional_data = all(
            sum("." in cell for cell in other) >= len(values) for other in following_rows
        )
        return len(values) >= _MIN_INDEX_HEADER_CELLS or has_fractional_data
    steps = _compute_steps(row)
    if len(values) > 1 and steps == {1} and all(map(_YEAR.fullmatch, values)):
        return all(_compute_steps(other) != {1} for other in following_rows)
    is_increasing = min(steps, default=1) > 0
    has_name = any(_is_word(row[column]) for column in numeric_columns if column < len(row))
    is_evenly_spaced = len(steps) == 1 and len(values) >= _MIN_EVENLY_SPACED_HEADER_CELLS
    return is_increasing and (is_evenly_spaced or (has_name and all(map(str.isdigit, values))))


def _compute_steps(row: Row) -> set[float]:
    """Return the distinct differences between consecutive values of a row."""
    values = (numbers.parse_number(cell) for cell in row if _is_value(cell))
    return {round(second - first, _STEP_DECIMALS) for first, second in pairwise(values)}
