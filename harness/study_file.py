"""The structure of a study file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .document import Schema
from .model_file import Identifier, Value
from .options import Seed, Whole

MAX_ROWS = 10**6


def _model(value: Any) -> Any:
    if not isinstance(value, str | dict):
        raise ValueError("write a built-in model's name, a path, or the model itself.")
    return value


ModelEntry = Annotated[str | dict[str, Any], BeforeValidator(_model)]
# A bare `modes:` is a stage with its defaults.
StageEntry = Annotated[
    dict[str, Any], BeforeValidator(lambda entry: {} if entry is None else entry)
]
Count = Annotated[Whole, Field(ge=1, le=MAX_ROWS)]


class Block(Schema):
    sample: Literal["random", "grid"]
    title: str = ""
    points: Count | None = None
    vary: dict[str, Any] = Field(default_factory=dict)
    model: ModelEntry | None = None
    parameters: dict[str, Value] = Field(default_factory=dict)
    stages: dict[Identifier, StageEntry] = Field(default_factory=dict)


class Curve(Schema):
    """A line on any map that has `parameter` as an axis."""

    label: str
    parameter: str
    equals: Value
    where: Value = 1.0


class Plot(Schema):
    """Columns of the results, by their labels, against one more. `blocks` count from 0."""

    title: str
    x: str
    y: dict[str, str] = Field(min_length=1)
    blocks: list[Whole] | None = None


class ReportEntry(Schema):
    plots: list[Plot] = Field(default_factory=list)
    curves: list[Curve] = Field(default_factory=list)


class StudyFile(Schema):
    name: str = Field("study", min_length=1, max_length=200, coerce_numbers_to_str=True)
    description: str = ""
    model: ModelEntry | None = None
    parameters: dict[str, Value] = Field(default_factory=dict)
    seed: Seed = 1
    repeats: Count = 1
    design: list[Block] = Field(default_factory=lambda: [Block(sample="grid")], min_length=1)
    cross: dict[str, Any] = Field(default_factory=dict)
    stages: dict[Identifier, StageEntry] = Field(min_length=1)
    report: ReportEntry = ReportEntry()
