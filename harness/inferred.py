"""What estimating parameters gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A fit whose p_value is below this does not match its samples.
MISFIT = 1e-4
_ESTIMATES = ("parameter", "estimate", "lower", "upper", "determined", "inflation", "note")


@dataclass(frozen=True, repr=False)
class Inference:
    """Plain values, so that it is stored as JSON."""

    estimate_rows: list[Any]
    profile_rows: list[Any]
    goodness_columns: Any
    facts: dict[str, Any]
    losses: list[float]

    @property
    def estimates(self) -> "pd.DataFrame":
        return _frame(self.estimate_rows, _ESTIMATES).set_index("parameter")

    @property
    def profiles(self) -> "pd.DataFrame":
        return _frame(self.profile_rows, ("parameter", "value", "rise"))

    @property
    def goodness(self) -> "pd.DataFrame":
        return _frame(self.goodness_columns, tuple(self.goodness_columns))

    def doubts(self) -> list[str]:
        lines = [
            f"{row[0]} is not determined: {row[-1]}." for row in self.estimate_rows if not row[4]
        ]
        if self.facts["p_value"] < MISFIT:
            lines.append(
                f"The model does not match the data: {self._match()}. Its intervals assume that it "
                "does."
            )
        return lines + ["The search did not converge."] * (not self.facts["converged"])

    def _match(self) -> str:
        facts = self.facts
        chance = f"p = {facts['p_value']:.2g}" if facts["p_value"] > 1e-99 else "p < 1e-99"
        return (
            f"{chance}, and the Hellinger distance is {facts['hellinger_to_data']:.2g} where "
            f"sampling alone would give {facts['hellinger_of_noise']:.2g}"
        )

    def sentences(self) -> list[str]:
        lines = [
            f"{name} = {value:.4g} (95%: {lower:.4g} to {upper:.4g}){f'; {note}' * bool(note)}."
            for name, value, lower, upper, determined, _, note in self.estimate_rows
            if determined or lower > 0 or upper < float("inf")
        ]
        good = [f"Against {self.facts['cells']:,} cells, {self._match()}."]
        return self.doubts() + lines + good * (self.facts["p_value"] >= MISFIT)


def _frame(values: Any, columns: tuple[str, ...]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(values, columns=pd.Index(columns))
