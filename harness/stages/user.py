"""A user's own function as a stage."""

import hashlib
import inspect
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, Field

from ...kernels.errors import InputError
from ...kernels.parser import suggest
from ...sweeps.stages import Failure, Output, Stage, Task
from ..document import Schema
from ..model import Model
from .kind import Kind, seed_of


class UserOptions(Schema):
    model_config = ConfigDict(extra="allow")
    seed: int | None = Field(None, ge=0)


@dataclass(frozen=True)
class _Function:
    """`code` is that of a file beside the study. It travels, so workers need not see the file."""

    module: str
    name: str
    code: bytes | None


class _Loaded(UserOptions):
    # A function that has been edited is other work.
    function_digest: str
    function_source: Any = Field(exclude=True, repr=False)


class Point:
    """What a user's stage is given. `metrics` and `data` are those of the stage that it reads."""

    def __init__(self, task: Task) -> None:
        self._task, self._source = task, next(iter(task.inputs.get("source", ())), Output({}))
        self.model: Model = task.settings.model
        self.parameters: Mapping[str, Any] = self.model.parameter_values()
        self.seed, self.metrics = seed_of(task), self._source.metrics

    @cached_property
    def data(self) -> Any:
        """Distributions, an NN-CME, what `identify` found, a DataFrame, or None."""
        source, tables = self._task.settings.source, self._source.tables
        match source and source.kind.stage.kind:
            case "simulate" | "exact":
                return import_module(".tables", __package__).read_distributions(self._source)
            case "fit":
                return import_module(".fit", __package__).source_nncme(self._task)
            case "identify":
                return import_module("..identification.records", __package__).from_tables(tables)
            case "timecourse":
                return tables["timecourses"].to_pandas()
            case "read":
                return source.options.table.cells


@cache
def _module(name: str, code: bytes | None) -> ModuleType:
    if code is None:
        return import_module(name)
    module = ModuleType(f"delaysweep_user_{hashlib.sha256(code).hexdigest()[:16]}")
    sys.modules[module.__name__] = module
    exec(compile(code, f"{name}.py", "exec"), vars(module))
    return module


def _callable(function: _Function) -> Callable[..., Any]:
    return getattr(_module(function.module, function.code), function.name)


def user_kind(path: str, folder: Path) -> Kind:
    """`path` is module:function. The module is a file in `folder`, or else is installed."""
    name, _, attribute = path.rpartition(":" if ":" in path else ".")
    name = name.removesuffix(".py")
    file = folder / f"{name.replace('.', '/')}.py"
    try:
        module = _module(name, code := file.read_bytes() if file.is_file() else None)
    except Exception as error:
        raise InputError(
            f"'{name}' cannot be imported ({type(error).__name__}: {error})."
        ) from None
    if not callable(function := getattr(module, attribute, None)):
        own = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"'{name}' has no function '{attribute}'. {suggest(attribute, own)}")
    try:
        text = code or Path(inspect.getfile(inspect.unwrap(function))).read_bytes()
    except (OSError, TypeError):
        raise InputError(f"'{path}' is not in a file. Put it in one beside the study.") from None
    identity: Any = {"function_digest": f"{attribute} {hashlib.sha256(text).hexdigest()}"}

    def load(options: UserOptions, _: Path) -> UserOptions:
        try:
            inspect.signature(function).bind(None, **options.model_extra or {})
        except TypeError as error:
            raise InputError(
                f"{attribute}(point, ...) cannot take these options: {error}."
            ) from None
        source = _Function(name, attribute, code)
        return _Loaded(**options.model_dump(), **identity, function_source=source)

    return Kind(_STAGE, UserOptions, (), _offers, None, load=_Local(load), needs_model=False)


class _Local:
    """Only the planner loads options, so the function's module is not sent along with this."""

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        assert self._function
        return self._function(*arguments)

    def __reduce__(self) -> Any:
        return _Local, ()


def _offers(_: Any) -> dict[str, Any]:
    return {}


def prepare(tasks: list[Task]) -> None:
    _callable(tasks[0].settings.options.function_source)


def run(tasks: list[Task]) -> list[Output | Failure]:
    results = []
    for task in tasks:
        options, began = task.settings.options, time.perf_counter()
        try:
            answer = _callable(options.function_source)(Point(task), **options.model_extra)
            results.append(Output(_metrics(answer), cost=time.perf_counter() - began + 1e-9))
        except (Exception, SystemExit) as error:
            results.append(Failure(f"{type(error).__name__}: {error}"))
    return results


def _metrics(answer: Any) -> dict[str, Any]:
    if not isinstance(answer, Mapping):
        raise TypeError(f"a stage returns a dict of metrics, not {type(answer).__name__}.")
    metrics = {}
    for name, value in answer.items():
        value = value.item() if getattr(value, "size", 0) == 1 else value
        if not isinstance(value, int | float | str | None) or name == "seconds":
            raise TypeError(
                f"the metric '{name}' must be one number or text, and not be `seconds`."
            )
        metrics[str(name)] = value
    return metrics


_STAGE = Stage("user", 1, run, prepare)
