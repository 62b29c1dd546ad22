"""The one round loop."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NoReturn

from flwr.serverapp import Grid

from hero_flwr import seeds, streams
from hero_flwr.carriers import Carriers
from hero_flwr.engine import provenance
from hero_flwr.engine.common import own_data
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.new_classes import plan_after
from hero_flwr.engine.common.protocol import GLOBAL_MODEL, Answer, Description, label
from hero_flwr.engine.common.usage import peak_memory_mb
from hero_flwr.engine.server import agreement, compatibility, inheritance, robustness, secure_sum_checks
from hero_flwr.engine.server.journal import Journal, read_checkpoint, read_sites, write_sites
from hero_flwr.engine.server.link import Interrupted, Link, Runtime
from hero_flwr.engine.server.messenger import Ledger, Messenger
from hero_flwr.engine.server.saved_strategy import SavedStrategy
from hero_flwr.engine.server.secure_sum import SecureSum
from hero_flwr.errors import InputError, RunError
from hero_flwr.strategies.base import ServerContext, Strategy
from hero_flwr.streams import Plan
from hero_flwr.training.runtime import reproducible


def serve(grid: Grid, job: Job, runtime: Runtime) -> None:
    """Run the job from its last checkpoint to its end."""
    checkpoint = read_checkpoint(job.folder)
    journal = Journal(job.folder, checkpoint)
    journal.round = done = checkpoint["round"] if checkpoint else 0
    journal.stage = max(0, journal.round - 1) // job.config.stream.rounds
    journal.event(None, "resumed" if checkpoint else "started", provenance.library_commit() or "")
    try:
        link = Link(grid, job.config.stream.clients or 0, job.config.faults, runtime, journal.event)
        sites = link.join(agreement.agree(job, link, is_resumed=checkpoint is not None))
        with job.pinned():
            compatibility.check(job, sites)
            if not checkpoint:
                compatibility.check_initial_weights(job, sites)
        if checkpoint:
            _require_same_sites(sites, read_sites(job.folder, checkpoint))
        elif job.own_data:
            streams.save(own_data.server_stream(job, sites), job.folder / "stream")
            for text in own_data.record_warnings(job, sites):
                runtime.note(f"Warning: {text}")
        write_sites(job.folder, [site.plain() for site in sites])
        with job.pinned():
            run = _Run(job, link, journal, sites, checkpoint)
            with closing(run.messenger):
                run.finish()
    except Exception as error:
        with suppress(OSError):  # the disk may be what is full
            journal.event(None, "stopped", explain(error))
        if isinstance(error, InputError):
            raise
        place = f"in round {journal.round}" if journal.round > done else f"before round {done + 1}"
        cause = (
            f"Interrupted {place}"
            if isinstance(error, Interrupted)
            else f"Stopped {place}: {explain(error, job.config)}"
        )
        saved = f"Finished rounds are saved in {job.folder}, and the same command resumes."
        raise RunError(f"{cause.rstrip().rstrip('.')}.\n{saved}") from None


def _no_exchange(name: str, requests: Mapping[int, Carriers]) -> NoReturn:
    raise RunError(
        f"the strategy cannot start the exchange {name} in `setup` or `evaluation_carriers`; use `begin_stage`"
    )


def make_strategy(
    job: Job, plan: Plan, sites: Sequence[Description], state: Mapping[str, Any] | None
) -> tuple[Strategy[Any], ServerContext]:
    """The strategy after `setup`, and with `state` loaded. It cannot exchange until its context allows it."""
    widths = [site.model.width for site in sites]
    context = ServerContext(
        job.config,
        job.settings,
        plan_after(job.origin, plan),
        sites[0].inputs,
        widths,
        _no_exchange,
        lambda name, value: None,
        in_form=job.in_form,
    )
    with reproducible(seeds.derive(job.config.seed, "server", "setup"), job.config.engine):
        strategy = job.method.strategy_class()(context)
        strategy.setup()
    secure_sum_checks.check_strategy(job, strategy)
    if state is not None:
        strategy.load_state_dict(state)
    return strategy, context


def evaluation_carriers(job: Job, strategy: Strategy[Any]) -> dict[int, Carriers]:
    seed = seeds.derive(job.config.seed, "server", "eval", strategy.round_number)
    with reproducible(seed, job.config.engine), robustness.rule(job.config):
        return {client: strategy.evaluation_carriers(client) for client in range(strategy.plan.clients)}


def _require_same_sites(sites: Sequence[Description], before: Sequence[Mapping[str, Any]]) -> None:
    for site, old in zip(sites, before, strict=True):
        then = (old["fingerprint"], old["model"]["shapes"], old["model"].get("backbone", ""))
        if (site.fingerprint, site.model.shapes, site.model.backbone) != then or old.get(
            "code", site.code
        ) != site.code:
            raise InputError(
                f"{label(site.client, site.site)} has other data or another model than when the run began. "
                "Restore them to resume, or start again with --fresh."
            )


class _Run:
    def __init__(
        self, job: Job, link: Link, journal: Journal, sites: Sequence[Description], checkpoint: dict[str, Any] | None
    ) -> None:
        self.job, self.journal, self.runtime, self.resumed = (job, journal, link.runtime, checkpoint is not None)
        stream = streams.load(job.folder / "stream")
        self.plan = stream.plan
        self.strategy, self.context = make_strategy(job, self.plan, sites, checkpoint and checkpoint["strategy"])
        self.inherits_whole_state = False
        if job.origin and not checkpoint:
            state, self.inherits_whole_state, warnings = inheritance.inherited(job, self.strategy, sites)
            self.strategy.load_state_dict(state)
            for text in job.record_warnings(warnings):
                self.runtime.note(f"Warning: {text}")
        self.saved = SavedStrategy(self.strategy, lambda state: make_strategy(job, self.plan, sites, state)[0])
        ledger = Ledger(**checkpoint["ledger"]) if checkpoint else Ledger()
        self.messenger = Messenger(
            link, journal, self.plan, ledger, job.config, checkpoint.get("bases") if checkpoint else None
        )
        self.messenger.expected, self.messenger.check_reply = self.strategy.expected, self.strategy.check_reply
        sizes = stream.shards["train"].sizes
        secure_sum_checks.check_samples(job, self.strategy, sizes)
        self.sender = SecureSum(self.messenger, self.strategy) if job.config.privacy.secure_sum else self.messenger
        self.messenger.work = lambda client, stage: (
            sites[client].model.parameters
            * (sites[client].samples if job.own_data else int(sizes[client, self.plan.orders[client][stage]]))
        )
        self.context.record = lambda name, value: journal.add("diagnostics", "server", name, float(value))
        self.accuracy: float | None = None
        self.unscored: dict[int, int] | None = checkpoint.get("unscored") if checkpoint else None
        """Set while the last round's evaluation is still to be logged: the versions that its requests ask to keep."""

    def finish(self) -> None:
        total = self.plan.stages * self.plan.rounds
        if not self.resumed:
            self._step(0, self._prelude)
        elif self.unscored is not None:
            self.context.round, self.context.stage = self.journal.round, self.journal.stage
            committed, self.messenger.committed = self.messenger.committed, self.unscored
            self._evaluate()
            self.messenger.committed, self.unscored = committed, None
        for number in range(self.journal.round + 1, total + 1):
            self.runtime.progress(number - 1, total, self.accuracy)
            self._step(number, self._round)
        self.runtime.progress(total, total, self.accuracy)

    def _step(self, number: int, work: Callable[[], None]) -> None:
        self.context.round = self.journal.round = number
        self.context.stage = self.journal.stage = max(0, number - 1) // self.plan.rounds
        started, self.messenger.waited = time.perf_counter(), 0.0
        work()
        wall, memory = time.perf_counter() - started, round(peak_memory_mb())
        self.journal.add("timing", "server", "compute", round(wall - self.messenger.waited, 6), memory, None)
        self.journal.add("timing", "server", "wall", round(wall, 6), memory, None)
        unscored = {} if self.unscored is None else {"unscored": self.unscored}
        self.messenger.commit({"strategy": self.saved.state(), **unscored})

    def _prelude(self) -> None:
        self.messenger.meter_introductions()
        if origin := self.job.origin:
            self.messenger.hand_over(
                [k for k, (_, state) in origin.clients.items() if state], self.inherits_whole_state
            )
        if self.job.config.train.pretrain_epochs:
            self.messenger.exchange("pretrain", {client: {} for client in range(self.plan.clients)})
            self._evaluate(private_model=True)

    def _round(self) -> None:
        number, every = self.journal.round, self.job.config.eval.every
        position = (number - 1) % self.plan.rounds
        if position == 0:
            self._hook("begin_stage")
        self._hook("round", list(self.plan.participation[self.journal.stage][position]))
        if self.unscored is not None:
            self.journal.round = number - 1
            self._log_scores(self.messenger.deferred_answers())
            self.journal.round, self.unscored = number, None
        if position == self.plan.rounds - 1:
            self._hook("end_stage")
            self._evaluate(end_task=True)
        elif every and number % every == 0 and self.runtime.overlaps:
            self.messenger.defer_evaluation(self._to_score())
            self.unscored = self.messenger.committed
        elif every and number % every == 0:
            self._evaluate()

    def _hook(self, name: str, *arguments: Any) -> None:
        config = self.job.config
        self.context.exchange = self.sender.exchange
        seed = seeds.derive(config.seed, "server", name, self.journal.round)
        with reproducible(seed, config.engine), robustness.hook(self.context, name):
            getattr(self.strategy, name)(*arguments)
        self.context.exchange = _no_exchange

    def _evaluate(self, end_task: bool = False, private_model: bool = False) -> None:
        """All clients score every task that they have met. A score that does not exist is left empty."""
        clients = range(self.plan.clients)
        requests = {client: {} for client in clients} if private_model else self._to_score()
        self._log_scores(self.messenger.evaluate(requests, end_task, private_model))

    def _to_score(self) -> dict[int, Carriers]:
        requests = evaluation_carriers(self.job, self.strategy)
        is_wanted = "global" in self.job.config.eval.models and self.job.method.scored != "global"
        if is_wanted and (weights := self.strategy.global_model()):
            return {client: {**carriers, GLOBAL_MODEL: weights} for client, carriers in requests.items()}
        return requests

    def _log_scores(self, answers: Mapping[int, Answer]) -> None:
        metric, points, total = self.context.inputs.metric, 0.0, 0
        for client in range(self.plan.clients):
            absent = [("test", task, None, 0) for task in self.plan.met(client, self.journal.stage)]
            for split, task, score, count in answers[client].percentages() if client in answers else absent:
                self.journal.add("scores", client, task, split, self.job.method.scored, metric, score, count)
                if split == "test" and score is not None:
                    points, total = points + score * count, total + count
        for client, answer in answers.items():
            for split, model, name, which, value, count in answer.measures:
                self.journal.add("metrics", client, -1 if which is None else which, split, model, name, value, count)
            for cell in answer.counts:
                self.journal.add("class_counts", client, *cell)
        self.accuracy = points / total if total else None
