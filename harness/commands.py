"""What each command does. One that returns False has had points fail."""

import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..kernels.errors import InputError, RunError
from ..kernels.parser import suggest
from .document import Origin, Place, builtin_names, find_file, parse_yaml, read_yaml
from .model import is_sbml, load_model
from .study import Study, load_study

if TYPE_CHECKING:
    from .folder import Folder

_SHOWN_FAILURES = 3


def _settings(args: Namespace) -> dict[str, Any]:
    settings = {}
    for setting in args.set:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {setting}: write KEY=VALUE, as in --set tau=200.")
        settings[key] = parse_yaml(text, f"--set {setting}")[0]
    return settings


def _run(study: Study, args: Namespace, **options: Any) -> "Folder":
    from .running import execute
    from .workers import RunOptions

    options["device"] = getattr(args, "device", "cpu")
    return execute(study, args.out, Origin("the command").validate(RunOptions, options))


def _summarise(folder: "Folder", lines: list[str]) -> bool:
    failed = folder.results[folder.results["status"] == "failed"]
    for row in failed.head(_SHOWN_FAILURES).itertuples():
        print(f"point {row.point} failed in {row.error}", file=sys.stderr)
    print(*lines, f"Report: {(folder.path / 'report.html').resolve()}", sep="\n")
    return failed.empty


def run_command(args: Namespace) -> bool:
    began = time.perf_counter()
    study = load_study(args.study, _settings(args))
    keys = ("workers", "address", "wait", "timeout", "retries", "retry_failed")
    folder = _run(
        study, args, **{k: getattr(args, k) for k in keys if getattr(args, k) is not None}
    )
    from .findings import sentences

    return _summarise(folder, [*sentences(folder), f"Took {time.perf_counter() - began:.1f} s."])


def _pairs(flag: str, entries: list[str], bare: bool = False) -> dict[str, Any]:
    """From NAME=VALUE. If a name may be `bare`, it is its own value."""
    pairs = [[part.strip() for part in entry.partition("=")[::2]] for entry in entries]
    if not bare and not all(text for _, text in pairs):
        raise InputError(f"--{flag}: write NAME=VALUE.")
    return {name: text or name for name, text in pairs}


def _experiment(args: Namespace, flags_of: dict[str, list[str]]) -> Study:
    """One experiment is a study of one point."""
    stages = {
        stage: {key: getattr(args, key) for key in keys if getattr(args, key) is not None}
        for stage, keys in flags_of.items()
    }
    flags: dict[Place, str] = {
        ("stages", stage, key): f"--{key.replace('_', '-')}"
        for stage, keys in stages.items()
        for key in keys
        if key != "file"
    }
    sources = [Path(each).stem for each in map(vars(args).get, ("model", "file")) if each]
    study = {"name": "-".join([args.command, *sources]), "model": vars(args).get("model")}
    return load_study(
        study | {"stages": stages}, _settings(args), Origin("", flags, show_path=False)
    )


def _require_times(args: Namespace) -> None:
    if args.times is None:
        raise InputError("give --times, such as steady, 10,20,50 or 0:600:21.")


def _report_experiment(study: Study, args: Namespace) -> bool:
    folder = _run(study, args, workers=0, progress=False, retry_failed=True)
    from .findings import sentences

    lines = sentences(folder)[1:]
    if len(folder.ok) and not folder.stages("read") and not folder.inference:
        moments = folder.tidy("by_time", [0]).query("stage == @args.command")
        moments["column"] = moments["species"] + " " + moments["metric"]
        table = moments.pivot(index="time", columns="column", values="value")[
            moments["column"].unique()
        ]
        table = table.rename(index={float("inf"): "steady"}).rename_axis(columns=None).reset_index()
        lines.insert(
            0, table.to_string(index=False, float_format="{:.6g}".format, max_rows=60, max_cols=13)
        )
    return _summarise(folder, lines)


def simulate_command(args: Namespace) -> bool:
    _require_times(args)
    keys = ["times", "paths", "seed", "observe", "start", "trajectories"]
    return _report_experiment(_experiment(args, {"simulate": keys}), args)


def exact_command(args: Namespace) -> bool:
    from .exact_laws import solve_exactly
    from .plan import plan_study

    _require_times(args)
    study = _experiment(args, {"exact": ["times", "observe"]})
    # Having no exact law is bad input here, not a failed point.
    settings = plan_study(study)[0].steps[0].settings
    solve_exactly(settings.model, settings.options)
    return _report_experiment(study, args)


def fit_command(args: Namespace) -> bool:
    fitting = ["closure", "free", "copies", "capture"]
    reading = "columns time cell frequency where round zeros sheet decimal last_row".split()
    args.capture = args.capture and parse_yaml(args.capture, "--capture")[0]
    for key in ["times", "paths"] if args.data else reading:
        if getattr(args, key) is not None:
            raise InputError(
                f"the option `{key}` is {'not ' * bool(args.data)}for use with --data."
            )
    if not args.data:
        _require_times(args)
        sampling = ["times", "paths", "seed", "observe", "start"]
        stages = {"simulate": sampling, "fit": fitting, "modes": [], "accuracy": []}
        return _report_experiment(_experiment(args, stages), args)

    def column(text: Any) -> Any:
        return int(text) if text and text.isdigit() else text

    args.file, args.where = args.data, args.where and _pairs("where", args.where)
    args.time, args.cell, args.frequency = map(column, (args.time, args.cell, args.frequency))
    if args.columns:
        args.columns = {k: column(v) for k, v in _pairs("columns", args.columns, bare=True).items()}
    stages = {"read": ["file", *reading], "fit": [*fitting, "observe", "start", "seed"]}
    return _report_experiment(_experiment(args, stages), args)


def identify_command(args: Namespace) -> bool:
    args.file, args.sigma = args.table, args.sigma and parse_yaml(args.sigma, "--sigma")[0]
    args.observe = args.observe and _pairs("observe", args.observe, bare=True)
    for key in ("initial", "known"):
        if entries := getattr(args, key):
            pairs = _pairs(key, entries).items()
            setattr(args, key, {name: parse_yaml(text, f"--{key}")[0] for name, text in pairs})
    keys = "library noise sigma method time trajectory seed exclude conserve species observe"
    stages = {"read": ["file", "sheet", "decimal"], "identify": [*keys.split(), "initial", "known"]}
    return _report_experiment(_experiment(args, stages), args)


def check_command(args: Namespace) -> None:
    path = _builtin(args.file) or find_file("models", args.file)
    if is_sbml(path) or not (
        isinstance(data := read_yaml(path)[0], dict) and data.keys() & {"stages", "design", "model"}
    ):
        model = load_model(path, **_settings(args))
        reactions = len(model.network.reactions) + len(model.network.delayed)
        print(
            f"{args.file}: a valid model, with {len(model.species)} species "
            f"and {reactions} reactions."
        )
        return
    print(f"{args.file}: a valid study, with", *_size_and_cost(load_study(path, _settings(args))))


def _size_and_cost(study: Study) -> list[str]:
    from .estimates import estimate
    from .plan import Planner
    from .progress import duration
    from .tuning_space import Space

    planner, tune = Planner(study), study.file.tune
    points = list(planner.design.points(study.file.seed))
    jobs = Space(planner).example_jobs(points) if tune else planner.jobs(points)
    if planner.members:
        from .sharing import Sharing

        Sharing(planner)
        planner.shared = dict.fromkeys(member.group for member in planner.members)
        jobs = planner.jobs(points)
    size = f"{len(points):,} point{'s' * (len(points) > 1)} and {len(jobs):,} rows"
    size += f" in each of {tune.trials:,} trials." if tune else "."
    seconds = estimate(jobs)
    known = {k: v * (tune.trials + 2 if tune else 1) for k, v in seconds.items() if v is not None}
    parts = [f"{name} {duration(known[name]) if name in known else 'unknown'}" for name in seconds]
    cost = f"A rough estimate is {duration(sum(known.values()))} on one core: {', '.join(parts)}."
    return [size, cost]


def list_command(args: Namespace) -> None:
    for kind in ("models", "studies"):
        print(f"{kind}:")
        for name in builtin_names(kind):
            print(f"  {name:20}{read_yaml(find_file(kind, name))[0]['description']}")


def _builtin(name: str) -> Path | None:
    """A name that both have is the study's, and models/NAME is the model's."""
    for kind in ("studies", "models"):
        if (stem := name.removeprefix(f"{kind}/")) in builtin_names(kind):
            return find_file(kind, stem)
    return None


def show_command(args: Namespace) -> None:
    if not (path := _builtin(args.name)):
        names = builtin_names("models") + builtin_names("studies")
        raise InputError(f"'{args.name}' is not built in. {suggest(args.name, names)}")
    print(path.read_text(encoding="utf-8"), end="")


def kernel_command(args: Namespace) -> None:
    from ..kernels.ssa.source import generate

    print(generate(load_model(args.model).network).source(args.device))


def _existing(name: str) -> Path:
    from ..tracking.store import FolderError, check_format

    try:
        check_format(Path(name))
    except FolderError as error:
        raise InputError(str(error)) from None
    return Path(name)


def status_command(args: Namespace) -> bool:
    from .progress import status_lines

    lines, failed = status_lines(_existing(args.folder))
    print(*lines, sep="\n")
    return not failed


def report_command(args: Namespace) -> None:
    from ..tracking.files import write_text
    from .folder import Folder
    from .report import write_report
    from .report.comparison import compare
    from .running import claimed

    paths = [*map(_existing, args.folders)]
    if len(paths) == 1:
        if args.out:
            raise InputError("--out is for comparing folders. One folder's report stays in it.")
        with claimed(paths[0]):
            write_report(Folder(paths[0]))
        print(f"Report: {(paths[0] / 'report.html').resolve()}")
        return
    (page, summary), out = compare(paths), Path(args.out or paths[0] / "comparison.html")
    try:
        write_text(out, page)
    except OSError as error:
        raise InputError(f"'{out}' cannot be written ({error.strerror}).") from None
    print(*summary, f"Report: {out.resolve()}", sep="\n")


def sync_command(args: Namespace) -> None:
    from .mirroring import sync
    from .running import claimed

    with claimed(path := _existing(args.folder)):
        if problems := sync(path):
            raise RunError(
                f"{'; '.join(problems)}. A damaged mlflow.db is rebuilt once it is deleted."
            )
    print(f"MLflow is up to date: {(path / 'mlflow.db').resolve()}")


def ui_command(args: Namespace) -> None:
    from ..tracking.ui import serve

    if not (database := _existing(args.folder) / "mlflow.db").exists():
        raise InputError(f"there is no '{database}'. `delaysweep sync` makes it.")
    try:
        serve(
            database, args.port, lambda url: print(f"MLflow is at {url} until Ctrl-C.", flush=True)
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"MLflow's pages cannot be served on port {args.port} ({error})."
        ) from None
