"""FedAvg and FedProto, which also log the CPU time of their training steps."""

import dataclasses
import time

from hero_flwr import Client
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.clients.fedproto import FedProtoClient
from hero_flwr.methods import fedavg, fedproto


class Timed(Client):
    def descend(self, *arguments, **options) -> None:
        started = time.thread_time()
        super().descend(*arguments, **options)
        self.metrics["step_seconds"] = time.thread_time() - started


class TimedFedAvg(Timed, FedAvgClient):
    crops_kernels = True


class TimedFedProto(Timed, FedProtoClient):
    crops_kernels = True


FEDAVG = dataclasses.replace(fedavg.METHOD, client=TimedFedAvg)
FEDPROTO = dataclasses.replace(fedproto.METHOD, client=TimedFedProto)
