"""SBML's MathML as the text of our expressions."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import libsbml as sbml

from ..kernels.errors import InputError
from ..kernels.parser import MAX_NODES

_CHAINS = {
    sbml.AST_PLUS: (" + ", "0"),
    sbml.AST_TIMES: (" * ", "1"),
    sbml.AST_LOGICAL_AND: (" and ", "1"),
    sbml.AST_LOGICAL_OR: (" or ", "0"),
}
_RELATIONS = {
    sbml.AST_RELATIONAL_EQ: "==",
    sbml.AST_RELATIONAL_NEQ: "!=",
    sbml.AST_RELATIONAL_LT: "<",
    sbml.AST_RELATIONAL_LEQ: "<=",
    sbml.AST_RELATIONAL_GT: ">",
    sbml.AST_RELATIONAL_GEQ: ">=",
}
_TRUNCATED = "if({0} / {1} < 0, ceil({0} / {1}), floor({0} / {1}))"
# By node type and number of arguments.
_FORMS = {
    (sbml.AST_CONSTANT_TRUE, 0): "1",
    (sbml.AST_CONSTANT_FALSE, 0): "0",
    (sbml.AST_CONSTANT_PI, 0): repr(math.pi),
    (sbml.AST_CONSTANT_E, 0): repr(math.e),
    (sbml.AST_NAME_AVOGADRO, 0): "6.02214179e23",
    (sbml.AST_MINUS, 1): "(-{0})",
    (sbml.AST_MINUS, 2): "({0} - {1})",
    (sbml.AST_DIVIDE, 2): "({0} / {1})",
    (sbml.AST_POWER, 2): "({0} ^ {1})",
    (sbml.AST_FUNCTION_POWER, 2): "({0} ^ {1})",
    (sbml.AST_FUNCTION_ROOT, 1): "sqrt({0})",
    (sbml.AST_FUNCTION_ROOT, 2): "({1} ^ (1 / {0}))",
    (sbml.AST_FUNCTION_LN, 1): "log({0})",
    (sbml.AST_FUNCTION_LOG, 1): "log10({0})",
    (sbml.AST_FUNCTION_LOG, 2): "(log({1}) / log({0}))",
    (sbml.AST_FUNCTION_ABS, 1): "abs({0})",
    (sbml.AST_FUNCTION_CEILING, 1): "ceil({0})",
    (sbml.AST_FUNCTION_FLOOR, 1): "floor({0})",
    (sbml.AST_FUNCTION_EXP, 1): "exp({0})",
    (sbml.AST_FUNCTION_SIN, 1): "sin({0})",
    (sbml.AST_FUNCTION_COS, 1): "cos({0})",
    (sbml.AST_FUNCTION_TAN, 1): "(sin({0}) / cos({0}))",
    (sbml.AST_FUNCTION_SINH, 1): "((exp({0}) - exp(-{0})) / 2)",
    (sbml.AST_FUNCTION_COSH, 1): "((exp({0}) + exp(-{0})) / 2)",
    (sbml.AST_FUNCTION_TANH, 1): "tanh({0})",
    (sbml.AST_FUNCTION_QUOTIENT, 2): _TRUNCATED,
    (sbml.AST_FUNCTION_REM, 2): f"({{0}} - {{1}} * {_TRUNCATED})",
    (sbml.AST_LOGICAL_NOT, 1): "(not {0})",
    (sbml.AST_LOGICAL_IMPLIES, 2): "((not {0}) or {1})",
}


def number(value: float) -> str:
    if not math.isfinite(value):
        raise InputError(f"the number {value} is not supported. Use a finite one.")
    return repr(value) if value >= 0 else f"({value!r})"


def as_text(
    node: Any, symbol: Callable[[str], str], time: str, functions: Mapping[str, Any]
) -> str:
    """`symbol` gives the text for an identifier. The result needs no brackets around it."""
    if node is None:
        raise InputError("its math is missing. Add it.")
    kind = node.getType()
    if node.isNumber():
        return number(float(node.getValue()))
    if kind == sbml.AST_NAME_TIME:
        return time
    if kind == sbml.AST_NAME:
        return symbol(node.getName())
    args = [as_text(child, symbol, time, functions) for child in _arguments(node)]
    if sum(map(len, args)) > 20 * MAX_NODES:
        raise InputError(f"its math is past the limit of {MAX_NODES} terms. Shorten it.")
    if kind == sbml.AST_FUNCTION and (function := functions.get(node.getName())):
        names = [function.getArgument(i).getName() for i in range(function.getNumArguments())]
        if len(names) != len(args):
            raise InputError(f"{node.getName()} takes {len(names)} arguments, not {len(args)}.")
        bound = dict(zip(names, args, strict=True))
        return as_text(
            function.getBody(), lambda name: bound.get(name) or symbol(name), time, functions
        )
    if kind in _CHAINS:
        return f"({_CHAINS[kind][0].join(args) or _CHAINS[kind][1]})"
    if kind in _RELATIONS and len(args) > 1:
        return f"({' and '.join(f'({a} {_RELATIONS[kind]} {b})' for a, b in pairwise(args))})"
    if kind == sbml.AST_LOGICAL_XOR:
        return f"mod({' + '.join(['0', *(f'({arg} != 0)' for arg in args)])}, 2)"
    if kind in (sbml.AST_FUNCTION_MIN, sbml.AST_FUNCTION_MAX) and args:
        return f"{'min' if kind == sbml.AST_FUNCTION_MIN else 'max'}({', '.join([args[0], *args])})"
    if kind == sbml.AST_FUNCTION_PIECEWISE:
        # With no `otherwise` the value is undefined, and a NaN stops the path that meets it.
        text = args.pop() if len(args) % 2 else "(0 / 0)"
        while args:
            text = f"if({args.pop()}, {args.pop()}, {text})"
        return text
    if (kind, len(args)) in _FORMS:
        return _FORMS[kind, len(args)].format(*args)
    name = {sbml.AST_FUNCTION_DELAY: "delay", sbml.AST_FUNCTION_RATE_OF: "rateOf"}.get(kind)
    raise InputError(
        f"the function {name or node.getName()} is not supported. Write the math without it."
    )


def _arguments(node: Any) -> list[Any]:
    """libSBML nests long sums and products two at a time. Here they are one list again."""
    kind, pending, flat = node.getType(), [node], []
    if kind not in (sbml.AST_PLUS, sbml.AST_TIMES):
        return [node.getChild(i) for i in range(node.getNumChildren())]
    while pending:
        if (node := pending.pop()).getType() == kind:
            pending += [node.getChild(i) for i in reversed(range(node.getNumChildren()))]
        else:
            flat.append(node)
    return flat
