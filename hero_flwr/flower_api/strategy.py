"""A whole method behind the `start` of a Flower Strategy."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from hero_flwr.api.arguments import file_errors
from hero_flwr.carriers import Carrier, Weights
from hero_flwr.engine import runner
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import InputError
from hero_flwr.flower_api.numpy_client import WeightsClient
from hero_flwr.flower_api.setup import Setup


@file_errors()
def serve(setup: Setup, grid: Grid, runtime: Runtime, after: Callable[[Job], None] = lambda job: None) -> None:
    """Run or resume the experiment on `grid`. `after` is called on the finished job, with its code still pinned."""
    with setup.pinned(), runner.opened(setup.experiment, setup.folder, setup.fresh, runtime.note) as job:
        if not runner.is_finished(job):
            rounds.serve(grid, job, runner.with_trackers(job, runtime))
        runner.conclude(job)
        after(job)


class WholeMethod(Strategy):
    """`folder` is its run folder. Only `start` can drive it, since a method's round may have several exchanges."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    @property
    def folder(self) -> Path:
        return self._setup.folder

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int | None = None,
        timeout: float | None = None,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """The settings decide the rounds, the first weights and the training, so other values here are refused.

        `evaluate_fn` is called with the server's arrays before the first round that is left, and after each.
        """
        self._require_consistent(initial_arrays, num_rounds, train_config or evaluate_config)
        result = Result()

        def progress(done: int, total: int, accuracy: float | None) -> None:
            if evaluate_fn and (metrics := evaluate_fn(done, _server_arrays(self.folder))) is not None:
                result.evaluate_metrics_serverapp[done] = metrics

        def finish(job: Job) -> None:
            result.arrays = _server_arrays(job.folder)
            result.train_metrics_clientapp, result.evaluate_metrics_clientapp = _metrics(job.folder)

        setup = self._setup
        if timeout is not None:
            setup = dataclasses.replace(setup, keys=setup.keys | {"faults.timeout": timeout}, out=self.folder)
        serve(setup, grid, Runtime(progress=progress), finish)
        return result

    def _require_consistent(self, arrays: ArrayRecord | None, count: int | None, config: ConfigRecord | None) -> None:
        stream = self._setup.experiment.config.stream
        if count not in (None, stream.stages * stream.rounds):
            raise InputError(
                f"num_rounds={count}, but the stream has {stream.stages} stages of {stream.rounds} rounds. "
                "Leave it out, and set stream.rounds."
            )
        if config:
            raise InputError(f"The clients would not see {next(iter(config))}. Give it as a setting, such as train.lr.")
        if arrays:
            own, given = WeightsClient(self._setup, 0, None).initial_arrays(), arrays.to_numpy_ndarrays()
            if len(own) != len(given) or not all(map(np.array_equal, own, given)):
                raise InputError(
                    "initial_arrays are not the weights that the method starts from. Leave them out, or pass an empty "
                    "ArrayRecord. To start from weights of your own, give the module that has them as model=."
                )

    def summary(self) -> None:
        """It has nothing to add to the run folder's config.yaml."""

    def _only_start(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "This strategy plays its own rounds, so only its `start` can drive it, and no wrapper can. To wrap "
            "a strategy, pass the wrapped Flower strategy as method=."
        )

    configure_train = aggregate_train = configure_evaluate = aggregate_evaluate = _only_start


def _server_arrays(folder: Path) -> ArrayRecord:
    """The global model under its own names. Without one, every carrier that the server keeps, as `attribute/array`."""
    state: Mapping[str, Any] = (read_checkpoint(folder) or {}).get("strategy", {})
    if isinstance(state.get("weights"), Weights):
        return ArrayRecord({name: Array(array) for name, array in state["weights"].arrays.items()})
    carriers = {name: value for name, value in state.items() if isinstance(value, Carrier)}
    return ArrayRecord({f"{name}/{k}": Array(v) for name, value in carriers.items() for k, v in value.arrays.items()})


def _metrics(folder: Path) -> tuple[dict[int, MetricRecord], dict[int, MetricRecord]]:
    """By round: the clients' mean loss, and the score in percent. The last score comes with AFA, AF and B10."""
    from hero_flwr.reports.runs import Run

    run = Run(folder)
    diagnostics, summary = run.table("diagnostics"), run.recalled["summary"]
    losses = diagnostics[(diagnostics["name"] == "loss") & (diagnostics["round"] > 0)].groupby("round")["value"].mean()
    scores = {int(number): {summary["metric"]: score} for number, score in run.recalled["accuracy_by_round"].items()}
    scores[max(scores)] |= {key: summary[key] for key in ("afa", "af", "b10") if summary[key] is not None}
    trained = {int(number): MetricRecord({"train_loss": float(loss)}) for number, loss in losses.items()}
    return trained, {number: MetricRecord(figures) for number, figures in scores.items()}
