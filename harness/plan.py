"""Turning a study into steps. Every point is checked here, before any work starts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from ..kernels.errors import InputError
from ..kernels.parser import parse, suggest
from ..sweeps import designs
from ..sweeps.stages import Step, digest, make_step
from .axes import read_axis
from .document import Origin, Place
from .model import Model
from .stages import KINDS, load_kind
from .stages.kind import PLACEMENT, Kind, Settings, same_work
from .study import Study
from .study_file import MAX_ROWS

_RESERVED_COLUMNS = ("point", "repeat", "status", "error", "block", "model", "key")

# A value, and the place in the study that gave it.
Given = dict[str, tuple[Any, Place]]


@dataclass(frozen=True)
class Job:
    """One point and repeat. `columns` are what it is run with."""

    point: int
    repeat: int
    block: int
    columns: dict[str, Any]
    steps: list[Step]


@dataclass(frozen=True)
class _StageEntry:
    kind: Kind
    source: str | None


def column_name(key: str) -> str:
    return f"parameters.{key}" if key in _RESERVED_COLUMNS else key


def plan_study(study: Study, device: str = "cpu", threads: int | None = 1) -> list[Job]:
    """`device` is "cpu" or "cuda"; it and `threads` are for stages that do not give their own."""
    return list(_Planner(study, {"device": device, "threads": threads}).jobs())


def fixed_values(study: Study, block: int) -> Given:
    """The parameters that a block holds fixed. The study's own apply where the model has them."""
    file, settable = study.file, study.model(block).settable
    given: Given = {k: (v, ("parameters", k)) for k, v in file.parameters.items() if k in settable}
    own = file.design[block].parameters
    return given | {k: (v, ("design", block, "parameters", k)) for k, v in own.items()}


class _Planner:
    def __init__(self, study: Study, placement: dict[str, Any]) -> None:
        self.study, self.file, self.origin = study, study.file, study.origin
        self.placement = placement
        self.stages: dict[str, _StageEntry] = {}
        for name, entry in self.file.stages.items():
            self.stages[name] = self._stage_entry(name, entry)
        self._options: dict[str, tuple[Any, Any]] = {}
        self._checked: set[Any] = set()
        settable = dict.fromkeys(name for model in study.models.values() for name in model.settable)
        for name in self.file.parameters.keys() - settable:
            message = f"the model has no such parameter or species. {suggest(name, settable)}"
            raise self.origin.error(("parameters", name), message)
        for index, curve in enumerate(self.file.report.curves):
            for part in ("parameter", "equals", "where"):
                with self.origin.at("report", "curves", index, part):
                    parse(getattr(curve, part), settable)

    def _stage_entry(self, name: str, entry: dict[str, Any]) -> _StageEntry:
        kind_name, place = str(entry.get("stage", name)), ("stages", name)
        if kind_name not in KINDS:
            message = f"'{kind_name}' is not a kind of stage. {suggest(kind_name, KINDS)}"
            if "stage" not in entry:
                message += " To give a stage your own name, add `stage:` with its kind."
            raise self.origin.error(place, message)
        kind = load_kind(kind_name)
        if kind.needs_model and not self.study.has_models:
            message = "this key is missing. Add `model:` with a built-in name or a path."
            raise self.origin.error(("model",), message)
        fitting = [key for key, other in self.stages.items() if other.kind.stage.kind in kind.reads]
        source = entry.get("from", fitting[-1] if fitting else None)
        if not kind.reads and source is not None:
            raise self.origin.error(
                (*place, "from"), f"{kind_name} reads no other stage. Remove this."
            )
        if kind.reads and source not in fitting:
            message = f"{kind_name} reads an earlier {' or '.join(kind.reads)} stage. "
            message += suggest(str(source), fitting) if fitting else "Add one above it."
            raise self.origin.error((*place, "from") if "from" in entry else place, message)
        return _StageEntry(kind, source)

    def jobs(self) -> Iterator[Job]:
        file = self.file
        axes = [
            self._axes(("design", i, "vary"), b.vary, b.sample) for i, b in enumerate(file.design)
        ]
        crossed = self._axes(("cross",), file.cross, "grid")
        rows = sum(self._size(index, each) for index, each in enumerate(axes)) * file.repeats
        if (rows := rows * math.prod(map(len, crossed.values()))) > MAX_ROWS:
            message = (
                f"{rows:,} rows are past the limit of {MAX_ROWS:,}. Use fewer points or repeats."
            )
            raise self.origin.error(("design",), message)
        options = [k for block in file.design for k in (*block.vary, *file.cross) if "." in k]
        options += [
            f"{s}.{k}" for b in file.design for s, e in b.stages.items() for k in e if k != "model"
        ]
        shown, crossings, point = dict.fromkeys(options), designs.grid(crossed), 0
        for index, block in enumerate(file.design):
            for key in block.vary.keys() & file.cross.keys():
                raise self.origin.error(
                    ("cross", key), f"block {index + 1} varies this too. Keep one of the two."
                )
            for key in (key for key in block.parameters if "." in key):
                message = "this is not a parameter. Put a stage's options under `stages`."
                raise self.origin.error(("design", index, "parameters", key), message)
            for name in block.stages.keys() - self.stages.keys():
                message = f"the study has no such stage. {suggest(name, self.stages)}"
                raise self.origin.error(("design", index, "stages", name), message)
            if block.sample == "grid":
                drawn = designs.grid(axes[index])
            else:
                drawn = designs.random(axes[index], block.points or 0, file.seed, index)
            fixed = fixed_values(self.study, index)
            for values in drawn:
                for others in crossings:
                    given = fixed | {
                        k: (v, ("design", index, "vary", k)) for k, v in values.items()
                    }
                    given |= {k: (v, ("cross", k)) for k, v in others.items()}
                    yield from self._point(point, index, given, shown)
                    point += 1

    def _size(self, index: int, axes: Mapping[str, Any]) -> int:
        block = self.file.design[index]
        if (block.points is None) != (block.sample == "grid"):
            message = "a random block needs `points`, and a grid takes none."
            raise self.origin.error(("design", index, "points"), message)
        return block.points or math.prod(map(len, axes.values()))

    def _axes(self, place: Place, entries: dict[str, Any], sample: str) -> dict[str, Any]:
        axes = {}
        for key, entry in entries.items():
            with self.origin.at(*place, key):
                axis = read_axis(entry)
                if callable(axis) and sample == "grid":
                    raise InputError(
                        "a law needs `sample: random`. Here, write a list, "
                        "linspace(a, b, n) or geomspace(a, b, n)."
                    )
                if self._is_whole(key) and isinstance(entry, str):
                    axis = _rounded(axis)
                axes[key] = axis
        return axes

    def _is_whole(self, key: str) -> bool:
        """Whether a key takes whole numbers only, so that a range or law for it is rounded."""
        name, dot, option = key.partition(".")
        if not dot:
            return any(key in model.species for model in self.study.models.values())
        if name not in self.stages:
            raise InputError(f"there is no stage '{name}'. {suggest(name, self.stages)}")
        field = self.stages[name].kind.options.model_fields.get(option)
        return field is not None and _holds_int(field.annotation)

    def _point(
        self, point: int, block: int, given: Given, shown: Mapping[str, None]
    ) -> Iterator[Job]:
        values = {key: entry for key, entry in given.items() if "." not in key}
        model = self._with_values(self.study.model(block), values)
        columns = {"model": model.name}
        columns |= {column_name(k): v for k, v in model.parameter_values().items()}
        columns |= {column_name(k): v for k, (v, _) in values.items() if k in model.species}
        written = digest(model.to_dict())
        # What each stage runs with is the same in every repeat, bar a seed of its own.
        chosen = {}
        for name in self.stages:
            options, identity = self._stage_options(name, block, given)
            own = self._own_model(name, block, values)
            chosen[name] = (
                own or model,
                options,
                [digest(own.to_dict()) if own else written, identity],
            )
        for repeat in range(self.file.repeats):
            steps: dict[str, Step] = {}
            for name, stage in self.stages.items():
                stage_model, options, identity = chosen[name]
                if repeat and getattr(options, "seed", None) is not None:
                    options = options.model_copy(update={"seed": options.seed + repeat})
                source = steps[stage.source] if stage.source else None
                settings = Settings(stage.kind, stage_model, options, source and source.settings)
                if (work := same_work(settings)) not in self._checked:
                    with self.origin.at("stages", name):
                        stage.kind.offers(settings)
                    self._checked.add(work)
                inputs: dict[str, Sequence[Step]] = {"source": [source]} if source else {}
                if source and source.inputs:
                    inputs["root"] = source.inputs["source"]
                gpu = stage.kind.on_gpu(settings) and options.device == "cuda"
                steps[name] = make_step(
                    name,
                    stage.kind.stage,
                    settings,
                    identity,
                    inputs,
                    self.file.seed,
                    repeat,
                    gpu,
                    stage.kind.stack(settings),
                )
            for key in shown:
                name, _, option = key.partition(".")
                columns[key] = getattr(steps[name].settings.options, option)
            yield Job(point, repeat, block, dict(columns), list(steps.values()))

    def _with_values(self, model: Model, values: Given) -> Model:
        try:
            return model.with_values({key: value for key, (value, _) in values.items()})
        except InputError as error:
            # Point at the entry that is wrong by itself, if one is.
            for key, (value, place) in values.items():
                with self.origin.at(*place):
                    model.with_values({key: value})
            raise self.origin.error(next(reversed(values.values()))[1], str(error)) from None

    def _own_model(self, name: str, block: int, values: Given) -> Model | None:
        """A stage's own model takes the point's values of the names that it has."""
        models = self.study.models
        own = models.get(("design", block, "stages", name, "model")) or models.get(
            ("stages", name, "model")
        )
        if own is None:
            return None
        values = {k: (v, ("parameters", k)) for k, v in self.file.parameters.items()} | values
        return self._with_values(
            own, {k: entry for k, entry in values.items() if k in own.settable}
        )

    def _stage_options(self, name: str, block: int, given: Given) -> tuple[Any, Any]:
        """The checked options, and what of them can change the results."""
        kind = self.stages[name].kind
        fields = kind.options.model_fields
        # A stage's own model is loaded with the study, and is not an option.
        apart = ("model",) if kind.takes_model else ()
        entries: Given = {k: (v, ()) for k, v in self.placement.items() if k in fields}
        entries |= {
            k: (v, ("stages", name, k))
            for k, v in self.file.stages[name].items()
            if k not in ("stage", "from", *apart)
        }
        entries |= {
            k: (v, ("design", block, "stages", name, k))
            for k, v in self.file.design[block].stages.get(name, {}).items()
            if k not in apart
        }
        entries |= {
            k.partition(".")[2]: entry for k, entry in given.items() if k.startswith(f"{name}.")
        }
        raw = {key: value for key, (value, _) in entries.items()}
        if raw.get("device") == "auto":
            raw["device"] = self.placement["device"]
        if (
            memo := repr([name, {k: getattr(v, "tolist", lambda v=v: v)() for k, v in raw.items()}])
        ) not in self._options:
            notes: dict[Place, str] = {
                ("stages", name, key): self.origin.where(place)
                for key, (_, place) in entries.items()
            }
            origin = Origin(self.origin.where(("stages", name)), notes, self.origin.show_path)
            options = origin.validate(kind.options, raw, ("stages", name))
            with self.origin.at("stages", name):
                options = kind.load(options, self.study.folder)
            # Defaults are left out, so that a new option does not orphan stored results.
            identity = options.model_dump(mode="json", exclude=PLACEMENT, exclude_defaults=True)
            self._options[memo] = options, identity
        return self._options[memo]


def _holds_int(annotation: Any) -> bool:
    return annotation is int or any(map(_holds_int, get_args(annotation)))


def _rounded(axis: designs.Axis) -> designs.Axis:
    if callable(axis):
        return lambda units: axis(units).round().astype(int)
    return list(dict.fromkeys(map(round, axis)))
