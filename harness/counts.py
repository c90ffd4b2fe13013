"""`read_counts`: molecules counted in cells, from a file as an experimenter has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..kernels.errors import InputError
from ..kernels.tally import Tally
from .distributions import Distributions
from .document import Origin
from .options import CountsOptions
from .table_files import Layout, Table, read_table

_FREQUENCY_NAMES = ("frequency", "freq", "cells", "n_cells", "ncells", "num_cells")
_CELL_NAMES = ("cell", "cell_id", "cellid", "cell id")
MAX_COUNT, MAX_TIMES = 10**6, 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Counts(Distributions):
    """Row j of the data is at `snapshot[j]`, stands for `frequency[j]` cells, and has `values`
    [row, quantity], with -1 where one is missing. Rows with the same `cell` are of one cell."""

    snapshot: np.ndarray
    values: np.ndarray
    frequency: np.ndarray
    cell: np.ndarray
    has_zeros: bool

    def counts(self, name: str) -> np.ndarray:
        """The number of cells [time, count]."""
        return self.tally(name).dense()

    @property
    def cells(self) -> np.ndarray:
        """How many were measured at each time."""
        return np.bincount(self.snapshot, self.frequency).astype(np.int64)


def read_counts(
    source: Any,
    columns: Mapping[str, str | int] | Sequence[str] | str | None = None,
    **options: Any,
) -> Counts:
    """Read a row for each cell, a histogram, or a bare column of counts.

    Args:
        source: A DataFrame, or a CSV, TSV, xlsx or Parquet file.
        columns: {species: column}. A column may be given by its place, from 1. By default, every
            column that has no other role.
        time: The column of times, if it is not called `time`. With none, the data are of a steady
            state; "steady" pools a file that has one.
        cell: The column that marks tracked cells, if it is not called `cell`.
        frequency: For a histogram, the column with the number of cells.
        where: {column: value}, to use only some rows.
        round: Round real-valued signals to whole numbers.
        zeros: False says that cells with no molecule were not recorded.
        sheet, decimal, last_row: For a file that needs them.
    """
    checked = Origin("read_counts").validate(CountsOptions, {"columns": columns, **options})
    return counts_in(narrowed(read_table(source, layout_of(checked)), checked), checked)


def layout_of(options: CountsOptions) -> Layout:
    return Layout(options.sheet, options.decimal, options.last_row, header_optional=True)


def narrowed(table: Table, options: CountsOptions) -> Table:
    """With only the rows that are wanted, and no other genes' columns where they go by name."""
    table = table.where(options.where)
    given = [options.time, options.cell, options.frequency, *(options.columns or {}).values()]
    if not options.columns or any(isinstance(name, int) for name in given):
        return table
    found, chosen = roles(table, options)
    return replace(
        table, cells=table.cells[[c for c in table.columns if c in (*found, *chosen.values())]]
    )


def _column(table: Table, name: str | int) -> str:
    if isinstance(name, int) and not table.find(str(name)) and 0 < name <= len(table.columns):
        return table.columns[name - 1]
    return table.require(str(name))


def roles(table: Table, options: CountsOptions) -> tuple[list[Any], dict[str, str]]:
    """The columns of times, cells and frequencies, each or None, and those of the quantities."""
    chosen = {name: _column(table, column) for name, column in (options.columns or {}).items()}

    def role(given: str | int | None, usual: Sequence[str]) -> str | None:
        found = [
            column for column in map(table.find, usual) if column not in (None, *chosen.values())
        ]
        return _column(table, given) if given else next(iter(found), None)

    time = options.time and options.time != "steady" and _column(table, options.time)
    time = table.time_column(time or None)
    found = [time, role(options.cell, _CELL_NAMES), role(options.frequency, _FREQUENCY_NAMES)]
    if not chosen:
        chosen = _other_columns(table, [*found, *map(table.require, options.where)])
    if twice := {*chosen.values()} & {*found}:
        raise InputError(f"{table.source}: the column '{twice.pop()}' cannot have two roles.")
    return [None if options.time == "steady" else time, *found[1:]], chosen


def _other_columns(table: Table, taken: list[Any]) -> dict[str, str]:
    others = [column for column in table.columns if column not in taken]
    if all(column.isdigit() for column in table.columns) and len(others) != 1:
        raise InputError(
            f"{table.source} has {len(table.columns)} columns and no header. Say which has the "
            "counts "
            'with `columns`, as in {"N": 2}, and which any `frequency` or `time`. If it is one '
            "column with decimal commas, give `decimal`."
        )
    for column in [column for column in others if not table.is_numeric(column)]:
        if len(others) > 1:
            if 1 < len(table.cells[column].unique()) < len(table.cells):
                raise InputError(
                    f"{table.source}: the column '{column}' divides the rows into groups. Choose "
                    "one with `where`, or name the `columns` to pool them."
                )
            others.remove(column)
    if not others:
        raise InputError(f"{table.source} has no column of counts.")
    return {"count" if column.isdigit() else column: column for column in others}


def _whole(table: Table, column: str, rounding: bool, most: float, advice: str) -> np.ndarray:
    values = table.numbers(column)
    values = np.floor(values + 0.5) if rounding else values
    for wrong, problem in (
        (values < 0, "is negative, and a count cannot be."),
        (values > most, f"is past the limit of {most:,.0f}."),
        (np.abs(values - np.rint(values)) > 1e-9, f"is not a whole number. {advice}"),
    ):
        for row in np.flatnonzero(wrong)[:1]:
            raise table.error(table.cells.index[row], column, f"{values[row]:g} {problem}")
    return np.rint(np.nan_to_num(values, nan=-1)).astype(np.int64)


def counts_in(table: Table, options: CountsOptions) -> Counts:
    (time, cell, frequency), columns = roles(table, options)
    advice = "If it is a signal in molecules, `round` rounds it."
    values = np.column_stack(
        [_whole(table, c, options.round, MAX_COUNT, advice) for c in columns.values()]
    )
    times = table.numbers(time) if time else np.full(len(values), np.inf)
    weights = np.ones(len(values), np.int64)
    if frequency:
        weights = _whole(table, frequency, False, 1e12, "Give numbers of cells, and not shares.")
    used = (values >= 0).any(axis=1) & (weights != 0)
    problems = [(time, ~(times >= 0), "the time must be given, and be 0 or more.")]
    problems.append((frequency, weights < 0, "the number of cells is missing."))
    if cell:
        marks: Any = table.cells[cell]
        problems.append(
            (cell, (marks.isna() | (marks == "")).to_numpy(bool), "the cell is not named.")
        )
        problems.append((frequency, weights > 1, "a tracked cell cannot stand for several."))
    for place, column in enumerate(columns.values() if not options.zeros else ()):
        problems.append(
            (column, values[:, place] == 0, "the count is 0, in data said to have no zeros.")
        )
    for column, wrong, problem in problems:
        for row in np.flatnonzero(wrong & used)[:1]:
            raise table.error(table.cells.index[row], column, problem)
    for column, own in zip(columns.values(), values[used].T, strict=True):
        if not (own >= 0).any():
            raise InputError(f"{table.source}: the column '{column}' has no counts.")

    (times, snapshot), values, weights = (
        np.unique(times[used], return_inverse=True),
        values[used],
        weights[used],
    )
    if len(times) > MAX_TIMES:
        raise InputError(
            f"{table.source} is past the limit of {MAX_TIMES:,} distinct times. Round them."
        )
    tallies = {
        (name,): Tally(
            len(times), snapshot[own >= 0], own[own >= 0, None] * 1.0, weights[own >= 0]
        ).grouped()
        for name, own in zip(columns, values.T, strict=True)
    }
    cells = pd.factorize(table.cells[cell][used])[0] if cell else np.arange(len(values))
    return Counts(times, tallies, snapshot, values, weights, cells, options.zeros)
