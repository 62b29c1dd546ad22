"""The server of FedKD (Wu et al., 2022) takes the plain mean of the compressed uploads, and compresses it again.

Each matrix keeps the singular values that hold the share T of its energy, and T moves linearly over the run. The server
applies the compressed mean to its own auxiliary model too, so every version is the same on both sides.

The client's half is in `clients/fedkd.py`. The mathematics is in `methods/fedkd/svd_compression.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Arrays, AuxiliaryModel, Carriers, Factored, Reply
from hero_flwr.methods.fedkd import FedKDSettings
from hero_flwr.methods.fedkd.svd_compression import compress, restore
from hero_flwr.strategies.families.averaging import PlainMean


class FedKD(PlainMean[FedKDSettings]):
    def setup(self) -> None:
        self.auxiliary = Factored.whole(self.new_auxiliary_model())
        self.latest = self.auxiliary  # the compressed mean that made this version
        self.version = 0
        self.holders: list[int] = []  # the clients that are known to hold the version before this one

    @property
    def energy(self) -> float:
        """T = T_start + (T_end − T_start)·t/R in round t = 0, 1, … of the run's R."""
        progress = min(1, (self.round_number - 1) / (self.plan.stages * self.plan.rounds))
        return self.settings.energy_start + (self.settings.energy_end - self.settings.energy_start) * progress

    def configure(self, client: int) -> Carriers:
        status = Arrays.of(energy=self.energy, version=self.version)
        if self.settings.compress == "weights":
            return {"auxiliary": self.latest, "status": status}
        if client in self.holders:
            return {"update": self.latest, "status": status}
        return {"auxiliary": self.auxiliary, "status": status}

    def expected(self, exchange: str) -> Carriers:
        return {self.settings.upload: self.auxiliary}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {self.settings.upload: self._weighting}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        compressed, weights, shares = {}, {}, self._shares(replies)
        for name, old in self.auxiliary.arrays.items():  # a tensor at a time, since whole uploads can be large
            uploads = [restore(reply[self.settings.upload].parts(name), old.shape) for reply in replies]
            mean = AuxiliaryModel.mean([AuxiliaryModel({name: upload}) for upload in uploads], shares)[name]
            compressed[name] = compress(mean, self.energy)
            kept = restore(compressed[name], old.shape)
            weights[name] = old + kept if self.settings.compress == "update" else kept
        self.auxiliary, self.latest = Factored(weights), Factored.of(compressed)
        self.version += 1
        self.holders = [reply.client for reply in replies]

    def state_growth(self, model: int) -> tuple[int, int]:
        """A client keeps the auxiliary model as it received it, and its projector."""
        return self.auxiliary.nbytes, self.auxiliary.nbytes + 4 * self.width**2
