"""FedAvg, which also logs the CPU time of its training steps."""

import dataclasses
import time

from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods import fedavg


class TimedClient(FedAvgClient):
    crops_kernels = True

    def train(self) -> None:
        started = time.thread_time()
        super().train()
        self.metrics["step_seconds"] = time.thread_time() - started


METHOD = dataclasses.replace(fedavg.METHOD, client=TimedClient)
