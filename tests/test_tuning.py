"""Tuning with real Optuna, on an objective whose best setting is known."""

import optuna
import pandas as pd
import pytest
from helpers import mlflow_runs

from delaysweep.harness import InputError, run_study
from delaysweep.harness.cli import main

BOWL = """
import numpy as np
def bowl(point, x=0.0, n=1, kind="plain"):
    assert kind != "broken"
    noise = np.random.default_rng(point.seed).normal(0, 0.01)
    return {"loss": (x - 2) ** 2 + 1 / n + noise, "cost": n}
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "objective.py").write_text(BOWL)
    vary = {
        "bowl.x": "uniform(-5, 5)",
        "bowl.n": [1, 2, 4],
        "bowl.kind": ["plain", "other", "third", "broken"],
    }
    return {
        "name": "bowl",
        "folder": str(tmp_path),
        "repeats": 8,
        "stages": {"bowl": {"stage": "objective:bowl"}},
        "tune": {"trials": 50, "minimize": "bowl.loss", "vary": vary},
    }


def test_one_objective_with_pruning_failures_and_resuming(study, tmp_path, monkeypatch):
    run_study(study, out := tmp_path / "out", set={"tune.trials": 20}, workers=0, progress=False)
    earlier = pd.read_parquet(out / "trials.parquet")
    results = run_study(study, out, workers=0, progress=False)
    trials = pd.read_parquet(out / "trials.parquet").set_index("trial")
    assert trials["bowl.x"][:20].tolist() == earlier["bowl.x"].tolist()
    assert ((trials["state"] == "failed") == (trials["bowl.kind"] == "broken")).all()
    rows = results.groupby("trial").size()
    assert (rows[trials["state"] == "complete"] == 8).all() and rows[
        trials["state"] == "pruned"
    ].max() <= 4

    stored = optuna.load_study(study_name="bowl", storage=f"sqlite:///{out / 'optuna.db'}")
    assert stored.best_params["bowl.x"] == pytest.approx(2, abs=0.5) and len(stored.trials) == 50
    assert stored.best_value == pytest.approx(
        results[results["trial"] == stored.best_trial.number]["bowl.loss"].mean()
    )
    fresh, defaults = (results[results["phase"] == phase] for phase in ("best", "defaults"))
    assert defaults["bowl.loss"].mean() == pytest.approx(5, abs=0.02) and len(fresh) == 8
    assert not {*fresh["bowl.loss"]} & {*results[results["phase"] == "search"]["bowl.loss"]}
    best = run_study(out / "best-study.yaml", tmp_path / "best", workers=0, progress=False)
    assert best["bowl.loss"].mean() == pytest.approx(stored.best_value)
    assert {"history", "importance"} <= {path.stem for path in out.glob("figures/*.png")}
    assert main(["sync", str(out)]) == 0
    names = [run.info.run_name for run in mlflow_runs(out, monkeypatch)[2]]
    assert sorted(name for name in names if name.startswith("trial")) == sorted(
        f"trial {n}" for n in range(50)
    )


def test_several_objectives_give_a_front(study, tmp_path):
    study["tune"] |= {"trials": 25, "minimize": ["bowl.loss", "bowl.cost"]}
    run_study(study, tmp_path / "out", workers=0, progress=False)
    trials = pd.read_csv(tmp_path / "out" / "trials.csv").query("state == 'complete'")
    scores = trials[["bowl.loss", "bowl.cost"]].to_numpy()
    assert trials["pareto"].tolist() == [(scores <= own).all(axis=1).sum() == 1 for own in scores]
    assert (tmp_path / "out" / "figures" / "pareto.png").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"minimize": "bowl.los"}, "Did you mean 'bowl.loss'"),
        ({"minimize": "bow.loss"}, "no stage 'bow'"),
        ({"minimize": []}, "name each objective"),
        ({"vary": {"bowl.y": [1]}}, "cannot take these options"),
        ({"vary": {"bowl.x": "gamma(1, 1)"}}, "uniform"),
    ],
)
def test_a_bad_tune_block_is_refused(study, change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_study(
            study | {"tune": study["tune"] | change}, tmp_path / "out", workers=0, progress=False
        )
