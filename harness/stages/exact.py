"""The `exact` stage."""

from ...sweeps.stages import Failure, Output, Task
from ..exact_laws import solve_exactly
from .kind import Settings, in_groups
from .tables import describe


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, lambda alone: [_solve(alone[0].settings)])


def _solve(settings: Settings) -> Output:
    metrics, tables = describe(solve_exactly(settings.model, settings.options))
    return Output(metrics, tables, tables["distributions"].num_rows)
