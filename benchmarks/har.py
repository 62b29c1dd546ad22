"""HtFLlib's HAR experiment (its paper's Table 10). Each method may be followed by settings: fml,method.alpha=1"""

import argparse
from pathlib import Path

from common import print_table

import hero_flwr
from hero_flwr.config.reading import parse_overrides

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="HAR as PFLlib's generator writes it")
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--out", type=Path, required=True, help="runs are kept here, and resume")
    arguments = parser.parse_args()

    def row(entry: str) -> list[object]:
        method, *settings = entry.split(",")
        keys = {"dataset.path": arguments.path, "stream.rounds": arguments.rounds, **parse_overrides(settings)}
        result = hero_flwr.run("htfl-har", out=arguments.out / f"{entry}-{arguments.rounds}", method=method, **keys)
        curve = result.scores.assign(correct=lambda rows: rows["score"] * rows["samples"]).groupby("round")
        early = (curve["correct"].sum() / curve["samples"].sum()).reindex([10, 20, 30])
        late = (result.accuracy, result.best_accuracy_on_test)
        return [
            entry,
            *(f"{x:.1f}" for x in early),
            *(f"{x:.2f}" for x in late),
            result.best_round,
            result.converged_round,
        ]

    header = ["Method", "Round 10", "Round 20", "Round 30", "Last", "Best (on test)", "Best round", "Converged"]
    print_table(header, map(row, arguments.methods))
