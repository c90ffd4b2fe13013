"""Optuna proposes trials, and is told of them in their own order, so any run is the same run.

Nothing of it is stored: a resumed study asks again, and finds the trials' steps done.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Protocol
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from ..tracking.files import write_atomically

# A trial is pruned only against at least this many.
_RIVALS = 5


@dataclass
class Trial:
    """`scores` has the objectives so far, after each rung. A rung is a part of the trial's work."""

    number: int
    params: dict[str, Any]
    scores: list[list[float]] = field(default_factory=list)
    state: str = "running"
    error: str = ""


class Work(Protocol):
    rungs: int

    def start(self, trial: Trial) -> None:
        """Begin the trial's next rung, or raise TrialFailed."""

    def score(self, trial: Trial) -> list[float] | None:
        """None while its rung is running. It may raise TrialFailed."""

    def wait(self) -> None: ...

    def told(self, trial: Trial) -> None: ...


class TrialFailed(Exception):
    pass


class Tuner:
    """`directions` are "minimize" or "maximize", by objective. Trial n is proposed from the trials
    up to n - `window`, and is pruned if it trails their median in every objective."""

    def __init__(
        self,
        name: str,
        space: Mapping[str, BaseDistribution],
        directions: Mapping[str, Any],
        window: int,
        seed: int,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space, self.window = dict(space), window
        self.signs = [1 if each == "minimize" else -1 for each in directions.values()]
        self.trials: list[Trial] = []
        self._storage = optuna.storages.InMemoryStorage()
        self.study = optuna.create_study(
            storage=self._storage,
            study_name=name,
            sampler=optuna.samplers.TPESampler(seed=seed % 2**32),
            directions=[*directions.values()],
        )
        self.study.set_user_attr("objectives", [*directions])

    def run(self, count: int, work: Work) -> None:
        asked: list[optuna.Trial] = []
        for number in range(count):
            while len(asked) < min(number + self.window, count):
                asked.append(self.study.ask(self.space))
                self.trials.append(Trial(len(self.trials), asked[-1].params))
                self._step(self.trials[-1], work, first=True)
            while self.trials[number].state == "running":
                if not sum(self._step(trial, work) for trial in self.trials[number:]):
                    work.wait()
            self._tell(asked[number], self.trials[number])
            work.told(self.trials[number])

    def _step(self, trial: Trial, work: Work, first: bool = False) -> bool:
        """Whether the trial moved on."""
        try:
            if not first:
                if trial.state != "running" or (scores := work.score(trial)) is None:
                    return False
                if not all(map(math.isfinite, scores)):
                    raise TrialFailed("an objective is missing or not finite at some point.")
                trial.scores.append(scores)
                if len(trial.scores) == work.rungs or self._trails(trial):
                    trial.state = "complete" if len(trial.scores) == work.rungs else "pruned"
                    return True
            work.start(trial)
        except TrialFailed as error:
            trial.state, trial.error = "failed", str(error)
        return True

    def _trails(self, trial: Trial) -> bool:
        rung, known = len(trial.scores) - 1, self.trials[: max(trial.number - self.window + 1, 0)]
        rivals = [other.scores[rung] for other in known if other.state == "complete"]
        if len(rivals) < _RIVALS:
            return False
        if len(self.signs) > 1:
            # The ends of a front are each poor in something, so a trial must also be dominated.
            own = self.losses(trial.scores[rung])
            if not any(all(map(float.__lt__, self.losses(other), own)) for other in rivals):
                return False
        middle = self.losses([*map(median, zip(*rivals, strict=True))])
        return all(map(float.__gt__, self.losses(trial.scores[rung]), middle))

    def losses(self, scores: Sequence[float]) -> list[float]:
        return [float(sign * score) for sign, score in zip(self.signs, scores, strict=True)]

    def _tell(self, asked: optuna.Trial, trial: Trial) -> None:
        for rung, scores in enumerate(trial.scores * (len(self.signs) == 1)):
            asked.report(scores[0], rung)
        if trial.state == "complete":
            self.study.tell(asked, trial.scores[-1])
        else:
            self.study.tell(
                asked, state=TrialState.PRUNED if trial.state == "pruned" else TrialState.FAIL
            )

    def front(self) -> list[Trial]:
        """The trials that no other beats in every objective, from the best in the first."""
        best = [self.trials[each.number] for each in self.study.best_trials]
        return sorted(best, key=lambda trial: (self.losses(trial.scores[-1]), trial.number))

    def importances(self, objective: int) -> dict[str, float]:
        """Of each setting. There are none if too few trials differ."""
        values = {trial.scores[-1][objective] for trial in self.trials if trial.state == "complete"}
        if len(values) < 3:
            return {}
        single = optuna.create_study()
        single.add_trials(
            optuna.trial.create_trial(
                params=trial.params,
                distributions=self.space,
                value=self.losses(trial.scores[-1])[objective],
            )
            for trial in self.trials
            if trial.state == "complete"
        )
        return optuna.importance.get_param_importances(single)

    def save(self, path: Path) -> None:
        """As a SQLite storage, for `optuna.load_study` and Optuna's own tools."""

        def write(scratch: Path) -> None:
            storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(scratch.resolve()))}")
            name = self.study.study_name
            optuna.copy_study(from_study_name=name, from_storage=self._storage, to_storage=storage)
            storage.remove_session()
            storage.engine.dispose()

        write_atomically(path, write)
