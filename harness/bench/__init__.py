"""`delaysweep bench`: a module for each suite, whose `measure` gives its figures as they come."""

from argparse import Namespace
from importlib import import_module
from typing import NamedTuple

SUITES = ("ssa", "nncme", "identify", "sweep")


class Measured(NamedTuple):
    label: str
    value: float
    unit: str
    remark: str = ""


def bench_command(args: Namespace) -> None:
    for each in import_module(f".{args.suite}", __package__).measure(args):
        print(f"{each.label:58}{each.value:10.3g} {each.unit:9}{each.remark}".rstrip(), flush=True)
