"""A run's ε, and what lies outside it."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from hero_flwr.config.privacy import PrivacySettings
from hero_flwr.errors import listing

if TYPE_CHECKING:
    from hero_flwr.reports.runs import Run


def settings_of(run: "Run") -> PrivacySettings:
    return PrivacySettings.model_validate(run.config.get("privacy", {}))


def epsilons(run: "Run") -> pd.Series:
    log = run.added("costs")
    rows = log[log["name"] == "epsilon"]
    return rows["value"].astype(float).groupby(rows["client"].astype(int)).max().rename("epsilon")


def columns(run: "Run") -> dict[str, Any]:
    if not (settings := settings_of(run)).is_differential:
        return {}
    return {"epsilon": float(epsilons(run).max()), "delta": settings.delta, "privacy_unit": settings.unit}


def notes(run: "Run") -> list[str]:
    if not (settings := settings_of(run)).is_differential:
        return []
    by_record = settings.unit == "record"
    is_deployed = run.record.get("own_data") or (run.folder / "ledger.csv").exists()
    unit = "one training sample (not a person with several)" if by_record else "all of a client's training samples"
    found = [
        f"Each client's ε protects {unit} in the carriers that it sent in this run's rounds. Losses are withheld.",
        "These lie outside it: each client's numbers of samples in each task, the names of classes and columns, a hash "
        "of its data, its times, FLOPs, memory use and stored bytes, and whether it fails.",
        "Scores and counts by class have no noise, so test and validation samples are not protected.",
        "The data's scaling, categories and vocabulary count as public, even where they come from the training "
        "samples. So do initial weights, and settings that were tuned on this data.",
    ]
    if not by_record and (run.method["scored"] != "global" or "local" in run.config.get("eval", {}).get("models", ())):
        found.append("Personal models are trained without noise. They and their scores lie outside ε.")
    if run.record.get("own_data") and run.config.get("sites", {}).get("scaling") == "agreed":
        found.append("Each site's counts, sums and sums of squares for the agreed scaling have no noise.")
    if not is_deployed:
        found.append("This is a simulation: its noise follows from the seed, and whoever knows that can remove it.")
    if "from" in run.record:
        found.append("ε includes what the same client spent in the run that this one starts from.")
    if settings.secure_sum:
        found.append("ε claims no gain from the secure sum.")
    if silent := _silent_clients(run):
        found.append(
            f"The last message to the clients {listing(silent)} got no reply that was accepted, so they may have spent "
            "more than they reported. Their own privacy.csv has the full count."
        )
    return found


def _silent_clients(run: "Run") -> list[int]:
    log = run.added("costs")
    last = log[(log["name"] == "epsilon") & (log["phase"] == "eval") & (log["round"] == run.scores()["round"].max())]
    return sorted(set(range(run.stream["stream"]["clients"])) - set(last["client"].astype(int)))
