"""The one reader of tables: CSV, TSV, xlsx and Parquet files, and DataFrames."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..kernels.errors import InputError
from ..kernels.parser import matching, suggest

MAX_BYTES = 200 * 2**20
_SEPARATORS = "\t;,| "
_SAMPLE_LINES = 200
_TIME_NAMES = (
    r"(?i:time_?point|times?|minutes|mins?|hours|hrs?|seconds|sec|days?)($|[ _(\[/])|t($| ?[(\[])"
)
_MISSING = ["", "na", "n/a", "nan", "#n/a", "null", "none", "-"]
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")  # noqa: RUF001
# This could be 1234 or 1.234.
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Layout:
    """`decimal` is needed only where a mark could also be for thousands. Columns with no header
    are named 1, 2 and so on."""

    sheet: str | None = None
    decimal: str | None = None
    last_row: int | None = None
    header_optional: bool = False
    # Whether the table may hold no numbers at all.
    text: bool = False


@dataclass(frozen=True)
class Table:
    """Columns of numbers or of trimmed text. The index is each row's place in the source."""

    source: str
    cells: pd.DataFrame
    decimal: str = "."

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str | None:
        return matching(name, self.columns)

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.source} has no column '{name}'. {suggest(name, self.columns)}")
        return column

    def time_column(self, given: str | None) -> str | None:
        if given:
            return self.require(given)
        likely = [each for each in self.columns if re.match(_TIME_NAMES, each)]
        if (column := self.find("time")) is None and len(likely) > 1:
            raise InputError(f"{self.source}: say with `time` which of {', '.join(likely)} it is.")
        return column or next(iter(likely), None)

    def where(self, values: Mapping[str, Any]) -> "Table":
        """The rows that have these values."""
        table = self
        for name, value in values.items():
            cells: Any = table.cells[column := table.require(name)]
            numeric = _NUMBER.fullmatch(str(value)) and table.is_numeric(column)
            if not (
                rows := table.numbers(column) == float(value) if numeric else cells == str(value)
            ).any():
                hint = suggest(str(value), [*map(str, cells.unique()[:1000])])
                raise InputError(f"{self.source} has no row whose {column} is '{value}'. {hint}")
            table = replace(table, cells=table.cells[rows])
        return table

    def error(self, row: Any, column: str, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column '{column}': {problem}")

    def is_numeric(self, column: str) -> bool:
        """Whether most of its values are numbers, so that the others are slips."""
        cells: Any = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            return not pd.api.types.is_bool_dtype(cells)
        return bool(cells.str.fullmatch(_NUMBER.pattern).mean() > 0.5)

    def numbers(self, column: str) -> np.ndarray:
        """NaN where a value is missing."""
        cells: Any = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            values, missing = cells.astype(float), cells.isna()
        else:
            text, missing = cells.str.replace("\u2212", "-"), cells.str.lower().isin(_MISSING)
            if self.decimal == ",":
                text = text.str.replace(".", "?").str.replace(",", ".")
            values: Any = pd.to_numeric(text.mask(missing), errors="coerce")
        values = values.to_numpy(float, na_value=np.nan)
        for row in cells.index[~(np.isfinite(values) | missing.to_numpy(bool))][:1]:
            raise self.error(
                row,
                column,
                f"'{cells[row]}' is not a number. Write one with the decimal mark "
                f"'{self.decimal}', no unit and no thousands separator, or leave the cell empty.",
            )
        return values


def read_table(source: Any, layout: Layout | None = None) -> Table:
    layout = layout or Layout()
    if (decimal := layout.decimal) not in (None, ".", ","):
        raise InputError(f"decimal: write '.' or ',', not {decimal!r}.")
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the table", decimal)
    if not isinstance(source, str | Path):
        raise InputError(f"a table is a DataFrame or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    name, kind = f"'{path}'", path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{name} is past the limit of {MAX_BYTES:,} bytes.")
        if kind in (".parquet", ".pq"):
            return _from_frame(pd.read_parquet(path), name, decimal)
        if kind in (".xlsx", ".xlsm"):
            return _from_grid(_sheet(path, layout.sheet), name, layout, "")
        grid, separator = _delimited(path.read_text(encoding="utf-8-sig"), layout)
        return _from_grid(grid, name, layout, separator)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8' or xlsx.") from None
    except (OSError, ValueError, KeyError, csv.Error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        raise InputError(f"{name} cannot be read ({reason}).") from None


def _sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=str, keep_default_na=False, engine="openpyxl"
    )
    filled = [name for name, grid in sheets.items() if not grid.empty]
    chosen = matching(sheet, sheets) if sheet else filled[0] if len(filled) == 1 else None
    if chosen is None and (sheet or filled):
        raise InputError(f"'{path}' has the sheets {', '.join(sheets)}. Name one with `sheet`.")
    return sheets[chosen] if chosen else pd.DataFrame()


def _delimited(text: str, layout: Layout) -> tuple[pd.DataFrame, str]:
    """The separator is the one that splits the most lines alike, the rarer in numbers first."""
    lines = [line.strip(" ") for line in text.split("\n", _SAMPLE_LINES)[:-1] or [text]]

    def agreement(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(
            len(row)
            for row in rows
            if len(row) > 1
            and (
                (layout.text and separator != " ")
                or any(map(_NUMBER.fullmatch, map(str.strip, row)))
            )
        )
        return max(widths.values(), default=0)

    unquoted = layout.decimal == "," and '"' not in text
    scores = {key: agreement(key) for key in _SEPARATORS if not (key == "," and unquoted)}
    separator = next(key for key, score in scores.items() if score >= 0.6 * max(scores.values()))
    # In a lone column, only a title has anything to split.
    if (
        sum(bool(_NUMBER.fullmatch(line)) for line in lines) > scores[separator]
        and separator == " "
    ):
        separator = "\t"
    if separator == "\t" and scores[separator]:
        # Typed by hand, a line of numbers may have spaces where the others have tabs.
        spaced = r"(?m)^[\d.]+( +[\d.]+)+ *$"
        text = re.sub(spaced, lambda line: "\t".join(line[0].split()), text)
    width = 1 + max(line.count(separator) for line in text.split("\n"))
    if width > 10_000:
        raise ValueError("it is past the limit of 10,000 columns")
    grid = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        names=range(width),
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return grid, separator


def _text(column: Any) -> Any:
    return column.astype("string[pyarrow]").fillna("").str.strip(" \t\r\n\xa0\u200b\ufeff")


def _from_frame(frame: Any, name: str, decimal: str | None) -> Table:
    frame = frame.reset_index(drop=not any(frame.index.names))
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else _text(column)
        for _, column in frame.items()
    ]
    return _table(name, [str(each).strip() for each in frame.columns], columns, decimal, "")


def _from_grid(grid: Any, name: str, layout: Layout, separator: str) -> Table:
    grid = grid.apply(_text).set_axis(grid.index + 1)
    if not grid.empty:
        # A spreadsheet's errors, such as #DIV/0!, are not comments.
        grid = grid[(grid != "").any(axis=1) & ~grid[0].str.match(r"#(?![A-Z/0]+[!?]?$)")]
    if (row := _header_row(grid.head(_SAMPLE_LINES).astype(object), name, layout.text)) is not None:
        header, grid = grid.loc[row].tolist(), grid.loc[row + 1 :]
    elif layout.header_optional:
        header = [str(place + 1) if (cells != "").any() else "" for place, cells in grid.items()]
    else:
        raise InputError(f"{name} has no header that names each column. Add one above the numbers.")
    grid = grid.loc[: layout.last_row]
    return _table(name, header, [cells for _, cells in grid.items()], layout.decimal, separator)


def _header_row(top: Any, name: str, text: bool) -> Any:
    """The first row above the numbers that is as wide as they are, or else the one just above."""
    filled = (top != "").sum(axis=1)
    numbers = top.map(lambda cell: bool(_NUMBER.fullmatch(cell))).sum(axis=1)
    if not numbers.any():
        if text and len(top):
            return filled.idxmax()
        raise InputError(f"{name} has no rows of numbers.")
    wide = filled >= filled[numbers > 0].median()
    above = (2 * numbers < filled) & ((wide & (numbers > 0)).cumsum() <= (numbers > 0))
    if (rows := top.index[above & wide]).empty:
        return next(iter(top.index[above & (filled > 1) & (numbers.cumsum() == 0)][::-1]), None)
    # A title may be as wide as the header, but then an empty row sets it apart.
    return rows[~(rows - 1).isin(rows)][-1]


def _table(
    name: str, header: list[str], columns: list[Any], decimal: str | None, separator: str
) -> Table:
    cells = {}
    for place, (title, column) in enumerate(zip(header, columns, strict=True)):
        used = column.notna() & (column != "")
        if title in cells:
            raise InputError(f"{name} has two columns named '{title}'. Rename or remove one.")
        if title:
            cells[title] = column
        # pandas and R write an unnamed first column of row numbers.
        elif used.any() and place:
            raise InputError(
                f"{name}, row {used.idxmax()}: column {place + 1} has a value but no name. Name "
                "it, or check for a stray separator."
            )
    frame: Any = pd.DataFrame(cells)
    if (frame := frame[(frame.notna() & (frame != "")).any(axis=1)]).empty:
        raise InputError(f"{name} has no rows of numbers.")
    return Table(name, frame, decimal or _decimal_mark(name, frame, separator))


def _decimal_mark(name: str, frame: Any, separator: str) -> str:
    texts = [c for _, c in frame.items() if not pd.api.types.is_numeric_dtype(c)]
    cells: Any = pd.concat(texts) if texts else pd.Series([], dtype=str)
    marked = {
        mark: cells[cells.str.fullmatch("[-+\u2212]?" + rf"\d*[{mark}]\d+([eE][-+]?\d+)?")]
        for mark in ".,"
    }
    clear = {mark: (~found.str.fullmatch(_GROUPED)).sum() for mark, found in marked.items()}
    if any(clear.values()):
        return max(clear, key=lambda mark: clear[mark])
    for doubtful in [marked[","], *[marked["."]] * (separator == ";")]:
        if len(doubtful):
            raise InputError(
                f"{name}, row {doubtful.index[0]}: '{doubtful.iloc[0]}' could have a decimal mark "
                "or a thousands separator. Give `decimal`, or save it with no thousands separators."
            )
    return "."
