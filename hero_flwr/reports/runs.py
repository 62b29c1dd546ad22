"""One finished run, read from its folder and summed up."""

import math
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from hero_flwr import __version__, files, lookup
from hero_flwr.config.sections import UNEVEN
from hero_flwr.errors import InputError
from hero_flwr.reports import metrics

_SOURCES = ("scores.csv", "traffic.csv", "timing.csv", "wire.csv", "config.yaml", "method.yaml", "run.json")


def read(path: Path) -> dict[str, Any]:
    """`files.read` for YAML, ten times faster where PyYAML has its C parser."""
    with suppress(AttributeError, OSError, ValueError, yaml.YAMLError):
        content = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        if isinstance(content, dict) and content.pop("format", files.FORMAT) == files.FORMAT:
            return content
    return files.read(path)


@dataclass
class Run:
    folder: Path

    def table(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        try:
            return pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {path} ({error}). Restore it from a copy.") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        return read(self.folder / "config.yaml")

    @cached_property
    def method(self) -> dict[str, Any]:
        return read(self.folder / "method.yaml")

    @cached_property
    def record(self) -> dict[str, Any]:
        return files.read(self.folder / "run.json")

    @cached_property
    def stream(self) -> dict[str, Any]:
        return read(self.folder / "stream" / "config.yaml")

    @cached_property
    def audit(self) -> dict[str, Any]:
        return files.read(self.folder / "stream" / "audit.json")

    @cached_property
    def all_scores(self) -> pd.DataFrame:
        return self.table("scores")

    def scores(self, split: str = "test") -> pd.DataFrame:
        return self.all_scores[self.all_scores["split"] == split]

    @cached_property
    def curves(self) -> dict[str, pd.Series]:
        """The score over rounds, for each split that was scored."""
        return {split: metrics.weighted_accuracy(self.scores(split)) for split in self.all_scores["split"].unique()}

    @cached_property
    def carriers(self) -> pd.DataFrame:
        """Bytes over the whole run, by direction, carrier and phase."""
        return (
            self.table("traffic")
            .groupby(["direction", "carrier", "phase"], as_index=False)[["payload_bytes", "serialized_bytes"]]
            .sum()
        )

    @cached_property
    def wire(self) -> pd.DataFrame | None:
        return self.table("wire") if (self.folder / "wire.csv").exists() else None

    @cached_property
    def faults(self) -> list[dict[str, Any]]:
        events = self.table("events") if (self.folder / "events.csv").exists() else pd.DataFrame(columns=["client"])
        return events.dropna(subset="client").astype({"client": int}).to_dict("records")

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The row of results.csv. What does not exist is None."""
        config, scores = self.config, self.scores()
        stream, audit = self.stream, self.audit
        models = config["model"]["name"]
        row = {
            "dataset": lookup.portable(config["dataset"]["name"]),
            "scenario": stream["stream"]["scenario"],
            "method": self.method["name"],
            "seed": config["seed"],
            **{key: stream["stream"][key] for key in ("alpha", "rho")},
            **metrics.continual(scores),
            **{key: audit[key] for key in ("h_stat", "psi_pair", "psi_ref")},
            **metrics.last_and_best(scores),
            "metric": scores["metric"].iloc[0],
            "missing_scores": int(metrics.stage_ends(scores)["score"].isna().sum()),
            **self._other_splits(),
            "model": "+".join(map(lookup.portable, [models] if isinstance(models, str) else models)),
            **{key: stream["stream"][key] for key in ("partition", "tasks", "clients", "participation", "rounds")},
            **{key: value for key, value in stream["stream"].items() if key in UNEVEN},
            "replay": config["train"]["replay"],
            "replay_method": self.method.get("replay_method", False),
            **self._bytes(),
            **self._costs(),
            "fidelity": self.method["fidelity"],
            "stream_hash": self.record["stream_hash"],
            "benchmark_version": stream["benchmark_version"],
            "method_version": self.method["version"],
            **{f"{name}_version": version for name, version in config["versions"].items()},
        }
        if row["metric"] == "ap":
            row |= metrics.molecule_figures(self.all_scores, self.table("diagnostics"))
            row["adaptation"] = self.method.get("adaptation")
        return {key: None if isinstance(value, float) and math.isnan(value) else value for key, value in row.items()}

    @cached_property
    def details(self) -> dict[str, Any]:
        """The content of the run's report.json."""
        return {
            "summary": self.summary,
            "accuracy_by_round": {str(number): float(value) for number, value in self.curves["test"].items()},
            "carriers": self.carriers.to_dict("records"),
            "assumptions": self.method["assumptions"],
            "checksum": self.checksum,
        }

    @cached_property
    def recalled(self) -> dict[str, Any]:
        """`details` as the run stored them, which spares reading its logs, unless a file has changed since."""
        with suppress(InputError):
            stored = files.read(self.folder / "report.json")
            if stored.get("checksum") == self.checksum:
                return stored
        details = self.details
        vars(self).pop("all_scores", None)  # a report over hundreds of runs need not hold every score
        return details

    @cached_property
    def checksum(self) -> int:
        total = zlib.crc32(__version__.encode())
        for name in (*_SOURCES, "stream/config.yaml", "stream/audit.json"):
            with suppress(OSError):
                total = zlib.crc32((self.folder / name).read_bytes(), total)
        return total

    def _other_splits(self) -> dict[str, Any]:
        """`before` is round 0, which is scored only after pretraining."""
        last = self.all_scores["round"].max()
        test, validation, pooled = (self.curves.get(split, {}) for split in ("test", "validation", "global"))
        figures = {
            "validation_accuracy": validation.get(last),
            "global_accuracy": pooled.get(last),
            "accuracy_before": test.get(0),
            "global_accuracy_before": pooled.get(0),
        }
        return {key: None if value is None else float(value) for key, value in figures.items()}

    def _bytes(self) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for direction in ("up", "down"):
            sent = self.carriers[self.carriers["direction"] == direction]
            row |= {
                f"{level}_bytes_{direction}": int(sent[f"{level}_bytes"].sum()) for level in ("payload", "serialized")
            }
            wire = None if self.wire is None else int(self.wire[self.wire["direction"] == direction]["bytes"].sum())
            row[f"wire_bytes_{direction}"] = wire
        return row

    def _costs(self) -> dict[str, Any]:
        timing = self.table("timing")
        is_server = timing["client"].astype(str) == "server"
        server, clients = timing[is_server], timing[~is_server]
        training = clients[(clients["phase"] != "eval") & (clients["round"] > 0)]
        return {
            "wall_seconds": float(server[server["phase"] == "wall"]["seconds"].sum()),
            "client_seconds_per_round": float(training.groupby(["round", "client"])["seconds"].sum().mean()),
            "server_seconds_per_round": float(
                server[(server["phase"] == "compute") & (server["round"] > 0)]["seconds"].mean()
            ),
            "server_peak_memory_mb": int(server["peak_memory_mb"].max()),
            "worker_peak_memory_mb": int(clients["peak_memory_mb"].max()),
        }
