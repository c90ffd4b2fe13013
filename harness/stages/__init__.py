"""The kinds of stage that a study can name. Each is imported when a study first uses it."""

from importlib import import_module

from .kind import Kind

# By name, the module that has each.
KINDS = {
    name: name
    for name in "simulate exact fit modes accuracy propensity timecourse read identify".split()
} | {"recovery": "identify"}


def load_kind(name: str) -> Kind:
    return getattr(import_module(f".{KINDS[name]}", __name__), name.upper())
