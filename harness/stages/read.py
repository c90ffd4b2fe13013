"""The `read` stage. The file is read as the study is planned, so workers need not see it."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ...sweeps.stages import Failure, Output, Stage, Task
from ..document import Schema
from .kind import Kind


class ReadOptions(Schema):
    file: str
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    decimal: Literal[".", ","] | None = None


class _Loaded(ReadOptions):
    # The results depend on what the file holds, and not on where it is.
    file: str = Field(exclude=True)
    digest: str
    table: Any = Field(exclude=True, repr=False)


def load(options: ReadOptions, folder: Path) -> ReadOptions:
    from ..table_files import Layout, read_table

    path = folder / Path(options.file).expanduser()
    table = read_table(path, Layout(options.sheet, options.decimal))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return _Loaded(**options.model_dump(), digest=digest, table=table)


def run(tasks: list[Task]) -> list[Output | Failure]:
    return [Output({"rows": len(task.settings.options.table.cells)}) for task in tasks]


READ = Kind(Stage("read", 1, run), ReadOptions, (), lambda _: {}, load=load, needs_model=False)
