"""`delaysweep bench`: a module for each suite."""

from argparse import Namespace
from importlib import import_module


def bench_command(args: Namespace) -> None:
    import_module(f".{args.suite}", __package__).run(args)
