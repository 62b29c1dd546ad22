"""Who holds which samples, in which order, and who takes part in each round."""

from hero_flwr.streams.generation import generate, resolve
from hero_flwr.streams.loader import ClientStream, Samples
from hero_flwr.streams.storage import load, save
from hero_flwr.streams.stream import Plan, Shards, Stream, Task

__all__ = ["ClientStream", "Plan", "Samples", "Shards", "Stream", "Task", "generate", "load", "resolve", "save"]
