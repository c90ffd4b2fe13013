"""`run_study`: planning a study, running what its folder lacks, and writing it up."""

import io
import json
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field
from ruamel.yaml import YAML
from tqdm import tqdm

from ..kernels.errors import InputError, RunError
from ..kernels.ssa.backends import available_cores, choose_backend, gpu_names
from ..sweeps.local_ray import RayInUse
from ..sweeps.pools import InProcess
from ..sweeps.ray_pool import ray_pool
from ..sweeps.scheduler import Scheduler
from ..sweeps.stages import digest
from ..tracking import provenance
from ..tracking.files import write_text
from ..tracking.mirror import Mirror
from ..tracking.store import FolderError, Store, claim
from .document import Origin, Schema
from .folder import Folder
from .mirroring import child_run, finish_mirror, parent_run
from .options import Device, Whole
from .plan import Job, plan_study
from .results import loss_curves, result_row, results_frame, write_results
from .study import Study, StudyLike, load_study


class RunOptions(Schema):
    workers: Annotated[Whole, Field(ge=0, le=4096)] | None = None
    device: Device = "auto"
    retry_failed: bool = False
    progress: bool = True


def run_study(
    study: StudyLike,
    out: str | Path | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: str = "auto",
    retry_failed: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Run a study, or resume it, and give its results: a row for each point and repeat.

    Args:
        study: A built-in name, a path, or a dict shaped like a study file.
        out: The output folder. By default, results/NAME.
        set: Settings as `--set` takes them: {"seed": 3, "tau": 200, "fit.width": 8}.
        workers: Ray actors on this machine, by default one for each core. 0 stays in the process.
        retry_failed: Run failed points again. Otherwise their failures stand.
    """
    given = {
        "workers": workers,
        "device": device,
        "retry_failed": retry_failed,
        "progress": progress,
    }
    return execute(
        load_study(study, set), out, Origin("run_study").validate(RunOptions, given)
    ).results


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold an output folder, and put what can go wrong with it in the user's terms."""
    try:
        with claim(path, Folder.NAMES):
            yield
    except (FolderError, RayInUse) as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise RunError(
            f"{error}. Finished work is kept in '{path}', and running again resumes."
        ) from error


def execute(study: Study, out: str | Path | None, options: RunOptions) -> Folder:
    began = time.perf_counter()
    workers = available_cores() if options.workers is None else options.workers
    jobs = plan_study(study, choose_backend(options.device).name, 1 if workers else None)
    on_gpu = any(step.gpu for job in jobs for step in job.steps)
    gpus = gpu_names() if on_gpu else []
    name = re.sub(r"[^\w.-]+", "-", study.file.name).strip(".") or "study"
    path = Path("results", name) if out is None else Path(out).expanduser()
    run = _describe(study, jobs, gpus)

    with claimed(path):
        store, rows = Store(path), {}
        with Mirror(path, parent_run(run)) as mirror:
            with tqdm(
                total=len(jobs),
                unit="point",
                disable=not options.progress,
                file=sys.stderr,
                mininterval=0.2 if sys.stderr.isatty() else 5.0,
                smoothing=0,
            ) as bar:

                def finished(index: int) -> None:
                    rows[index] = result_row(jobs[index], store)
                    mirror.add(child_run(rows[index], run, loss_curves(jobs[index], store)))
                    bar.update()

                scheduler = Scheduler(
                    [job.steps for job in jobs], store, finished, options.retry_failed
                )
                idle = not scheduler.pending
                timing = _run_pending(scheduler, min(workers, len(scheduler.pending)), len(gpus))

            writing = time.perf_counter()
            frame = results_frame([rows[index] for index in range(len(jobs))])
            earlier = _earlier_run(path)
            # Until this is back the folder counts as unfinished, so its files are never a mixture.
            (path / Folder.RUN).unlink(missing_ok=True)
            write_results(path, frame, jobs, store)
            write_text(path / Folder.STUDY, _as_yaml(study.resolved()))
            timing |= {"writing tables": time.perf_counter() - writing}
            run["stage_seconds"] = _stage_seconds(jobs, store)
            run |= {
                "workers": workers,
                "seconds": timing,
                "wall_seconds": time.perf_counter() - began,
            }
            # A run that had nothing to do keeps the account of the one that did the work.
            if idle and earlier.get("key") == run["key"]:
                run = earlier
            write_text(path / Folder.RUN, json.dumps(run, indent=2))

            from .report import write_report

            folder = Folder(path)
            write_report(folder)
            if problem := finish_mirror(mirror, folder):
                warnings.warn(
                    f"the results are whole, but MLflow is behind ({problem}). "
                    "`delaysweep sync` on the folder brings it up to date.",
                    stacklevel=3,
                )
    return folder


def _run_pending(scheduler: Scheduler, workers: int, gpus: int) -> dict[str, float]:
    began = time.perf_counter()
    with ExitStack() as stack:
        pool = stack.enter_context(ray_pool(workers, gpus)) if workers else InProcess()
        starting = time.perf_counter() - began
        scheduler.run(pool)
    return {"starting Ray": starting, "imports and compiling": scheduler.setup_seconds}


def _describe(study: Study, jobs: list[Job], gpus: list[str]) -> dict[str, Any]:
    stages = {
        step.name: {
            "kind": step.stage.kind,
            "from": next((s.name for s in step.inputs.get("source", ())), None),
        }
        for step in jobs[0].steps
    }
    return {
        "name": study.file.name,
        "key": digest(
            [[*stages], study.file.seed, [step.key for job in jobs for step in job.steps]]
        ),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": study.file.seed,
        "rows": len(jobs),
        "stages": stages,
        "settings": list(dict.fromkeys(name for job in jobs for name in job.columns)),
        "versions": provenance.versions(),
        "hardware": provenance.hardware() | ({"gpu": ", ".join(gpus)} if gpus else {}),
    }


def _stage_seconds(jobs: list[Job], store: Store) -> dict[str, float]:
    """A step that several points share is counted once."""
    seconds = dict.fromkeys((step.name for step in jobs[0].steps), 0.0)
    for key, name in {step.key: step.name for job in jobs for step in job.steps}.items():
        seconds[name] += store.records[key].seconds if key in store.records else 0.0
    return seconds


def _earlier_run(path: Path) -> dict[str, Any]:
    return json.loads((path / Folder.RUN).read_bytes()) if (path / Folder.RUN).exists() else {}


def _as_yaml(data: dict[str, Any]) -> str:
    text, yaml = io.StringIO(), YAML()
    # A study given as a dict may hold NumPy values and ranges.
    yaml.dump(
        json.loads(
            json.dumps(data, default=lambda v: v.tolist() if hasattr(v, "tolist") else list(v))
        ),
        text,
    )
    return text.getvalue()
