"""The Python API. Each command of `hero` is one of these functions."""

from hero_flwr.api import deploy
from hero_flwr.api.checks import check
from hero_flwr.api.inventory import catalogue, data
from hero_flwr.api.own_training import Scores, loader, score
from hero_flwr.api.reports import report, tables
from hero_flwr.api.result import Result
from hero_flwr.api.runs import demo, export, predict, run, stream
from hero_flwr.api.scaffold import new
from hero_flwr.api.sweeps import Sweep, sweep

__all__ = [
    "Result",
    "Scores",
    "Sweep",
    "catalogue",
    "check",
    "data",
    "demo",
    "deploy",
    "export",
    "loader",
    "new",
    "predict",
    "report",
    "run",
    "score",
    "stream",
    "sweep",
    "tables",
]
