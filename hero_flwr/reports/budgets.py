"""What was spent on each method: its tuning, and its privacy."""

from collections.abc import Iterable, Sequence

from hero_flwr.reports.runs import Run
from hero_flwr.reports.studies import Row, group

UNTUNED = "Tuning budget: no trials for any method."
_SUM_FAULTS = {
    "clipped_values": "Values clipped in the secure sums{whose}: {count}. Raise privacy.sum_range.",
    "skipped_sums": "Secure sums{whose} that had too few clients and were left out: {count}.",
}


def tuning(rows: Iterable[Row]) -> list[str]:
    """A sentence with every row's budget, or none if no row was tuned."""
    budgets = {(row.label, _budget(row)): None for row in rows if any(entry.run for entry in row.entries)}
    labels = group(budgets, lambda pair: pair[1])
    if set(labels) <= {"none", "not stated"}:
        return []
    ordered = sorted(labels.items(), key=lambda item: item[0] in ("none", "not stated"))
    parts = [f"{text} for {' and '.join(label for label, _ in same)}" for text, same in ordered]
    return [f"Tuning budget: {'; '.join(parts)}."]


def _budget(row: Row) -> str:
    found: dict[str, None] = {}
    for entry in (entry for entry in row.entries if entry.run):
        records = {key: entry.card["hyperparameters"][key]["tuned"] for key in entry.tuned}
        if not records:
            found["not stated" if entry.is_external else "none"] = None
            continue
        first = next(iter(records.values()))
        count, seed = len(first["trials"]), first["on"].get("seed")
        seeds = f" × {len(seed)} seeds" if isinstance(seed, list) and len(seed) > 1 else ""
        seeds += f" × {first['budget']['rounds']} rounds" if "budget" in first else ""
        keys = " and ".join(key.removeprefix("method.") for key in records)
        metric = "validation " + first["metric"].removeprefix("validation_")
        found[f"{count} candidate{'s' * (count > 1)}{seeds} ({keys}, by {metric})"] = None
    return " or ".join(found)


def privacy(runs: Sequence[Run]) -> list[str]:
    """What must stand beside an ε: its δ, the unit that it protects, and what it does not cover."""
    private = [run for run in runs if run.recalled["summary"].get("epsilon") is not None]
    terms = group(private, lambda run: tuple(map(run.recalled["summary"].get, ("delta", "privacy_unit"))))
    sentences = []
    for (delta, unit), same in terms.items():
        whose = f" for {_methods(same)}" * (len(terms) > 1)
        sentences.append(f"The ε{whose} is the largest of any client and seed, at δ={delta:g}, for one {unit}.")
    said = group(((note, run) for run in private for note in run.privacy_notes), lambda pair: pair[0])
    for note, pairs in said.items():
        whose = _methods([run for _, run in pairs])
        sentences.append(note if whose == _methods(private) else f"{whose}: {note}")
    return sentences


def secure_sums(runs: Sequence[Run]) -> list[str]:
    """Where a secure sum was not the plain one."""
    sentences = []
    for key, text in _SUM_FAULTS.items():
        if hit := [run for run in runs if run.recalled["summary"].get(key)]:
            count = sum(run.recalled["summary"][key] for run in hit)
            whose = f" of {_methods(hit)}, over {len(hit)} run{'s' * (len(hit) > 1)}" * (len(runs) > 1)
            sentences.append(text.format(count=f"{count:,.0f}", whose=whose))
    return sentences


def _methods(runs: Sequence[Run]) -> str:
    return ", ".join(sorted({run.recalled["summary"]["method"] for run in runs}))
