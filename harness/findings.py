"""What a study found, in numbers and in sentences."""

from typing import Any

from .folder import Folder


def study_metrics(folder: Folder) -> dict[str, float]:
    results = folder.results
    metrics = {"failed": float((results["status"] == "failed").sum())}
    for stage in folder.stages("modes"):
        metrics[f"{stage}.bimodal"] = float(results[f"{stage}.bimodal"].sum())
        if f"{stage}.exact_bimodal" in results:
            scores = label_scores(results[f"{stage}.bimodal"], results[f"{stage}.exact_bimodal"])
            metrics |= {f"{stage}.{name}": value for name, value in scores.items()}
    for stage in folder.stages("accuracy"):
        for name in ("hellinger", "hellinger_histogram", "hellinger_untrained", "noise_floor"):
            if f"{stage}.{name}" in results:
                metrics[f"{stage}.median_{name}"] = float(results[f"{stage}.{name}"].median())
    return metrics


def label_scores(found: Any, truth: Any) -> dict[str, float]:
    """Over the rows that have both labels. F1 is left out when neither has a positive."""
    both = found.notna() & truth.notna()
    found, truth = found[both].astype(bool), truth[both].astype(bool)
    scores = {"scored": float(both.sum()), "agreement": float((found == truth).mean())}
    if positives := found.sum() + truth.sum():
        scores["f1"] = float(2 * (found & truth).sum() / positives)
    return scores


def sentences(folder: Folder) -> list[str]:
    results, metrics = folder.results, study_metrics(folder)
    points, repeats = results["point"].nunique(), results["repeat"].nunique()
    size = f"{points:,} point{'s' * (points > 1)}" + f" x {repeats} repeats" * (repeats > 1)
    lines = [f"{size}: {len(folder.ok):,} ok, {metrics['failed']:,.0f} failed."]
    for stage in folder.stages("modes"):
        counted = results[f"{stage}.bimodal"].count()
        line = f"{stage}: {metrics[f'{stage}.bimodal']:,.0f} of {counted:,} are bimodal."
        if f"{stage}.agreement" in metrics:
            line += f" The labels agree with the exact law at {metrics[f'{stage}.agreement']:.1%}"
            if metrics[f"{stage}.scored"] < counted:
                line += f" of the {metrics[f'{stage}.scored']:,.0f} that have one"
            line += f" (F1 {metrics[f'{stage}.f1']:.2f})." if f"{stage}.f1" in metrics else "."
        lines.append(line)
    for stage in folder.stages("accuracy"):
        median = {
            key.split("median_")[1]: v
            for key, v in metrics.items()
            if key.startswith(f"{stage}.median_")
        }
        names = {"exact": "the exact law", "simulated": "a larger simulation"}
        reference = " or ".join(
            names[each] for each in results[f"{stage}.reference"].dropna().unique()
        )
        line = f"{stage}: the median Hellinger distance to {reference} is {median['hellinger']:.2g}"
        if "hellinger_untrained" in median:
            others = {
                "the histogram": "hellinger_histogram",
                "the untrained closure": "hellinger_untrained",
            }
            line += " for the NN-CME, against " + " and ".join(
                f"{median[key]:.2g} for {name}" for name, key in others.items() if key in median
            )
        if "noise_floor" in median:
            line += f"; the simulation's own noise is {median['noise_floor']:.2g}"
        lines.append(f"{line}.")
    for stage in folder.stages("fit"):
        if doubtful := int((results[f"{stage}.p_value"] < 1e-4).sum()):
            lines.append(
                f"{stage}: {doubtful:,} fits do not match their samples (p_value below 0.0001)."
            )
        if stopped := int(results[f"{stage}.converged"].eq(False).sum()):
            lines.append(f"{stage}: {stopped:,} fits did not converge.")
    return lines
