"""The moments at which time alone can change an event's trigger."""

from collections.abc import Collection

from .errors import InputError
from .expressions import COMPARISONS, TIME, Call, Expr, call, names, rewrite, walk

# Time only moves forward, so `t > 10` has turned true once 10 is reached.
_FROM_THE_RIGHT = {">": ">=", ">=": ">=", "<": "<", "<=": "<"}


def timed_trigger(trigger: Expr, species: Collection[str]) -> tuple[Expr, list[Expr]]:
    """The trigger as it holds just after each moment, and the times at which it can change."""
    moments: list[Expr] = []

    def from_the_right(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op in COMPARISONS and TIME in node.args):
            return node
        op, moment = node.op, node.args[1]
        if moment == TIME:
            op, moment = op.translate(str.maketrans("<>", "><")), node.args[0]
        if names(moment) & {TIME.name, *species} or op in ("==", "!="):
            return call(op, TIME, moment)
        moments.append(moment)
        return call(_FROM_THE_RIGHT[op], TIME, moment)

    def equality_as_arrival(node: Expr) -> Expr:
        is_equality = isinstance(node, Call) and node.op == "==" and TIME in node.args
        return call(">=", *sorted(node.args, key=lambda arg: arg != TIME)) if is_equality else node

    # `t == 10` on its own is a common way to write "at 10". Within a longer condition it is not.
    trigger = rewrite(equality_as_arrival(trigger), from_the_right)
    if sum(node == TIME for node in walk(trigger)) != len(moments):
        raise InputError(
            "a trigger may only compare t itself with a number or with parameters, as in "
            "`t >= 10 and N > 3`. For a repeating event use `every`."
        )
    return trigger, moments
