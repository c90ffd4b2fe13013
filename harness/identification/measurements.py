"""A table and the options, as the problem to solve."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...kernels.errors import InputError
from ...kernels.horseshoe.problem import Beliefs, Courses, Problem
from ...kernels.parser import KEYWORDS, NAME, matching, suggest
from ..equations import parse_side
from ..table_files import Table
from .candidates import build_library, declared_species, mentioned
from .options import IdentifyOptions

MAX_ROWS, MAX_TRAJECTORIES, MAX_SPECIES, MAX_CELLS = 20_000, 200, 30, 5 * 10**7


@dataclass(frozen=True)
class Measurements:
    """`origins` are the times at which the trajectories start."""

    problem: Problem
    quantities: list[str]
    trajectories: list[str]
    origins: np.ndarray


def prepare(table: Table, options: IdentifyOptions) -> Measurements:
    time = _time_column(table, options)
    group = table.require(options.trajectory) if options.trajectory else table.find("trajectory")
    species, sums = _meanings(table, options, [time, group])
    codes, labels = _trajectories(table, group)
    library, known = build_library(options, species)
    if (
        len(codes) > MAX_ROWS
        or len(labels) > MAX_TRAJECTORIES
        or len(codes) * len(species) * (len(library) + len(labels) * len(species)) > MAX_CELLS
    ):
        raise InputError(
            f"{table.source} is past the limits of {MAX_ROWS:,} rows, {MAX_TRAJECTORIES} "
            f"trajectories and {MAX_CELLS:.0e} rows x species x reactions. Thin or average it."
        )
    noise, times = options.noise or "lognormal", table.numbers(time)
    for row in table.cells.index[np.isnan(times)][:1]:
        raise table.error(row, time, "the time is missing.")
    derivatives = options.derivatives or options.method == "sindy"
    # Derivatives are taken of the values as they are, whatever their noise.
    noise = "normal" if derivatives else noise
    values = np.column_stack([_values(table, column, noise) for column in sums])
    initial = _initial(options, species, len(labels))
    origins = _origins(options, times, codes, np.isfinite(initial).any(axis=1))
    order = np.lexsort((times, codes))
    courses = Courses(
        (times - origins[codes])[order],
        codes[order],
        values[order],
        np.array([[terms.get(name, 0) for name in species] for terms in sums.values()], float),
        initial,
        noise,
        _sigma(options, [*sums]),
        options.sigma != "each",
    )
    beliefs = Beliefs(
        known, options.prior == "scaled", options.tau, options.slab, options.slab_freedom
    )
    return Measurements(Problem(courses, library, beliefs, derivatives), [*sums], labels, origins)


def _time_column(table: Table, options: IdentifyOptions) -> str:
    if (column := table.time_column(options.time)) is None:
        raise InputError(
            f"{table.source} has no column 'time'. Name one of {', '.join(table.columns[:12])} "
            "with the option `time`."
        )
    return column


def _meanings(
    table: Table, options: IdentifyOptions, others: list[Any]
) -> tuple[list[str], dict[str, dict[str, int]]]:
    """The species, and the sum of them that each column measures."""
    listed = not isinstance(options.library, str)
    states = options.initial if isinstance(options.initial, tuple) else [options.initial or {}]
    species, closed = declared_species(options), listed or bool(options.species)
    if options.observe:
        texts = {table.require(name): text for name, text in options.observe.items()}
        species += [] if closed else mentioned([*texts.values()])
    else:
        texts, species = (
            {},
            species + ([] if closed else [name for state in states for name in state]),
        )
        for column in (column for column in table.columns if column not in others):
            name = matching(column, dict.fromkeys(species))
            if name is None and (closed or not re.fullmatch(NAME, column)):
                hint = (
                    suggest(column, species) if closed else "A species has letters, digits and _."
                )
                raise InputError(
                    f"{table.source}: the column '{column}' matches no species. {hint} Or say with "
                    "`observe` which columns to use, and what each measures."
                )
            texts[column] = name or column
        # A name that no column or equation has is likelier a slip than a hidden species.
        species = [*texts.values(), *mentioned([*options.known])] if not closed else species
    species = list(dict.fromkeys(species))
    if not texts or len(species) > MAX_SPECIES:
        raise InputError(f"{table.source} must measure from 1 to {MAX_SPECIES} species.")
    for name in (name for name in species if name in ("t", *KEYWORDS)):
        raise InputError(
            f"'{name}' is reserved, and cannot be a species. Rename it with `observe`."
        )
    try:
        sums = {column: dict(parse_side(text, species)) for column, text in texts.items()}
    except InputError as error:
        raise InputError(f"observe: {error}") from None
    if not all(sums.values()):
        raise InputError("observe: each column must measure at least one species.")
    return species, sums


def _trajectories(table: Table, column: str | None) -> tuple[np.ndarray, list[str]]:
    """In the order that they first appear."""
    if column is None:
        return np.zeros(len(table.cells), np.int64), ["0"]
    cells: Any = table.cells[column]
    for row in cells.index[cells.isna() | (cells == "")][:1]:
        raise table.error(row, column, "the trajectory is missing. Fill it in on every row.")
    codes, labels = pd.factorize(cells)
    return codes, [*map(str, labels)]


def _values(table: Table, column: str, noise: str) -> np.ndarray:
    values = table.numbers(column)
    if np.isnan(values).all():
        raise InputError(f"{table.source}: the column '{column}' is empty. Remove it.")
    wrong = {
        "lognormal": (
            values <= 0,
            "is impossible under log-normal noise. Use `noise: normal` or `poisson`, or leave the "
            "cell empty",
        ),
        "poisson": ((values < 0) | (values % 1 > 0), "is not a count, as Poisson noise needs"),
    }
    if noise in wrong and (rows := np.flatnonzero(wrong[noise][0])).size:
        raise table.error(
            table.cells.index[rows[0]], column, f"{values[rows[0]]:g} {wrong[noise][1]}."
        )
    return values


def _initial(options: IdentifyOptions, species: list[str], trajectories: int) -> np.ndarray:
    given: Any = options.initial or {}
    states = given if isinstance(given, tuple) else [given] * trajectories
    if len(states) != trajectories:
        raise InputError(
            f"initial: give one state, or one for each of the {trajectories} trajectories."
        )
    for name in (name for state in states for name in state if name not in species):
        raise InputError(
            f"initial: '{name}' is not a species. {suggest(name, species)} A hidden one goes under "
            "`species`."
        )
    return np.array([[state.get(name, np.nan) for name in species] for state in states])


def _origins(
    options: IdentifyOptions, times: np.ndarray, codes: np.ndarray, given: Any
) -> np.ndarray:
    """A given state is that at time 0, and an estimated one that at the first measurement."""
    firsts, start = np.asarray(pd.Series(times).groupby(codes).min()), options.start_time
    if start is None:
        if (given & ((firsts < 0) | (firsts > np.ptp(times)))).any():
            raise InputError(
                f"`initial` is the state at time 0, but the data run from {times.min():g} to "
                f"{times.max():g}. Give its time as `start_time`."
            )
        return np.where(given, 0.0, firsts)
    if times.min() < start:
        raise InputError(f"start_time: the data begin before it, at {times.min():g}.")
    return np.full(len(firsts), start)


def _sigma(options: IdentifyOptions, columns: list[str]) -> np.ndarray:
    if options.noise == "poisson" and options.sigma is not None:
        raise InputError("sigma: Poisson noise has none. Remove it.")
    if not isinstance(options.sigma, dict):
        return np.full(len(columns), options.sigma if isinstance(options.sigma, float) else np.nan)
    sigma = np.full(len(columns), np.nan)
    for name, value in options.sigma.items():
        if (column := matching(name, columns)) is None:
            raise InputError(f"sigma: '{name}' is not an observed column. {suggest(name, columns)}")
        sigma[columns.index(column)] = value
    return sigma
