"""Rows whose servers weight the clients differently. Under skew, that can move a score more than the method does."""

from collections.abc import Iterable, Sequence

from hero_flwr.reports.entries import Entry
from hero_flwr.reports.studies import Row, Study, group

KEY = "method.weighting"
_BY_COUNTS = "affcl fedagc fedcbdr feddbe fedgen fedl2p fedssi fedta flower lg_fedavg motion ofcl pfedmxf pilora power"
UNWRITTEN = {
    **dict.fromkeys([*_BY_COUNTS.split(), "refed_plus"], "counts"),
    **dict.fromkeys(["fd", "fedkd", "fedl2g", "fedomg", "fedweit", "fml", "stamp"], "equal"),
}
"""The defaults of the methods whose runs lack the key unless it was changed."""
_WEIGHTLESS = ("FedMedian", "FedTrimmedAvg", "Krum")


def of(entry: Entry) -> str | None:
    """`counts` or `equal`. None if the run weights in another way, takes no mean, or does not say."""
    if entry.keys.get("aggregation.rule") not in (None, "mean") or entry.keys.get("method.strategy") in _WEIGHTLESS:
        return None
    unwritten = None if entry.is_external else UNWRITTEN.get(entry.card["name"])
    found = entry.keys.get(KEY) or unwritten
    return found if found in ("counts", "equal") else None


def mixed(rows: Iterable[Row]) -> list[str]:
    """A sentence that names the rows of each weighting, or none if they all have one."""
    pairs = {(of(entry), row.label): None for row in rows for entry in row.entries if entry.run and of(entry)}
    labels = {key: ", ".join(label for _, label in same) for key, same in group(pairs, lambda pair: pair[0]).items()}
    if len(labels) < 2:
        return []
    return [f"Rows differ in {KEY}: it is counts for {labels['counts']}, but equal for {labels['equal']}."]


def notes(studies: Sequence[Study]) -> dict[str, list[str]]:
    return {
        f"Methods that weight their clients differently. Give them one {KEY} for a fair comparison": [
            f"{study.title}: {sentence}" for study in studies for sentence in mixed(study.rows)
        ]
    }
