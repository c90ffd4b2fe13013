"""The `exact` stage."""

from collections.abc import Mapping

from ...kernels.expressions import Expr
from ...kernels.state_space import require_master_equation
from ...sweeps.stages import Failure, Output, Stage, Task
from ..exact_laws import solve_exactly
from ..options import ExactOptions, groups, quantities
from .kind import Kind, Settings, in_groups
from .tables import describe


def offers(settings: Settings) -> Mapping[str, Expr]:
    require_master_equation(settings.model.network)
    observed = quantities(settings.model.network, settings.options.observe)
    groups(observed, settings.options.joint)
    return observed


def run(tasks: list[Task]) -> list[Output | Failure]:
    return in_groups(tasks, lambda alone: [_solve(alone[0].settings)])


def _solve(settings: Settings) -> Output:
    metrics, tables = describe(solve_exactly(settings.model, settings.options))
    return Output(metrics, tables, tables["distributions"].num_rows)


EXACT = Kind(Stage("exact", 1, run), ExactOptions, (), offers)
