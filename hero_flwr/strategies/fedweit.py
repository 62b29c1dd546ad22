"""The server of FedWeIT (Yoon et al., 2021) averages the shared base, and relays the additions of finished tasks.

Each unit of the base, a row of a weight matrix, becomes the plain mean over the clients that sent it. At a stage's end,
the server collects the sparse task-adaptive additions of J + 1 clients into its knowledge base. Each client is sent J
of them, and never its own.

The client's half is in `clients/fedweit.py`. The mathematics is in `methods/fedweit/decomposition.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Carriers, Reply, Sparse
from hero_flwr.carriers.model_state import as_array
from hero_flwr.errors import InputError
from hero_flwr.methods.fedweit import FedWeITSettings
from hero_flwr.methods.fedweit.decomposition import decomposed_weights
from hero_flwr.strategies.families.averaging import PlainMean


class FedWeIT(PlainMean[FedWeITSettings]):
    def setup(self) -> None:
        self._initial = {name: as_array(w) for name, w in decomposed_weights(self.new_model()).items()}
        if not self._initial:
            raise InputError(
                "fedweit decomposes the extractor's trainable weight matrices, and this model has none. "
                "Set model.name to one that has."
            )
        self.base = Sparse.of(self._initial)
        self._forms = {
            "train": {"base": self.base},
            "share": {"additions": Sparse.of({name: array.ravel() for name, array in self._initial.items()})},
        }
        self.learners: set[int] = set()
        """The clients that have trained on their current task."""
        self.knowledge: list[tuple[int, Sparse]] = []
        """At most J + 1 clients' additions, newest first, so that everyone finds J of others."""

    def state_growth(self, model: int) -> tuple[int, int]:
        """Additions are taken as dense. For each task a client keeps its own, their transfers and an anchor."""
        foreign, tasks = min(self.settings.foreign, self.plan.clients), len(self.plan.tasks)
        return (foreign + 1) * model * (tasks > 1), (foreign * (tasks > 1) + 3 * tasks) * model

    def configure(self, client: int) -> Carriers:
        others = [additions for donor, additions in self.knowledge if donor != client][: self.settings.foreign]
        foreign = Sparse({f"{j}:{key}": array for j, one in enumerate(others) for key, array in one.arrays.items()})
        return {"base": self.base, "foreign": foreign.cached(self.plan.position(client, self.stage))}

    def expected(self, exchange: str) -> Carriers:
        return self._forms[exchange]

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"base": self._weighting} if exchange == "train" else {}

    def needs_each_reply(self) -> str:
        reason = "it passes single clients' additions on to the others. Set method.foreign=0"
        return reason if self.settings.foreign and self.plan.stages > 1 else ""

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.base = Sparse.mean([reply["base"] for reply in replies], self._shares(replies))
        self.learners |= {reply.client for reply in replies}

    def end_stage(self) -> None:
        finished = sorted(client for client in self.learners if self.plan.ends_task(client, self.stage))
        self.learners -= set(finished)
        if not finished or not self.settings.foreign or self.stage + 1 == self.plan.stages:
            return
        donors = self.rng("donors").permutation(finished)[: self.settings.foreign + 1].tolist()
        shared = {reply.client: reply["additions"] for reply in self.exchange("share", {k: {} for k in donors})}
        older = [entry for entry in self.knowledge if entry[0] not in shared]
        self.knowledge = [*((k, shared[k]) for k in donors if k in shared), *older][: self.settings.foreign + 1]
