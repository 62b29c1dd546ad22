"""Who holds which samples, in which order, and who takes part in each round."""

from hero_flwr.streams.generation import generate, resolve
from hero_flwr.streams.loader import ClientStream, RawShard
from hero_flwr.streams.storage import load, save
from hero_flwr.streams.stream import Plan, Shards, Stream, Task

__all__ = ["ClientStream", "Plan", "RawShard", "Shards", "Stream", "Task", "generate", "load", "resolve", "save"]
__all__ += ["Samples"]  # the old name of RawShard, which hero_flwr.aliases resolves
