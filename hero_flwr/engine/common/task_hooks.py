"""Whether a method's state may belong to particular tasks, so that a later run cannot take all of it over."""

from hero_flwr.clients.base import Client
from hero_flwr.methods import Method
from hero_flwr.strategies.base import Strategy


def follows_tasks(method: Method) -> bool:
    """Whether either half does anything of its own when a task begins or ends."""
    strategy, client = method.strategy_class(), method.client_class()
    hooks: list[tuple[type, type, str]] = [(strategy, Strategy, "begin_stage"), (strategy, Strategy, "end_stage")]
    hooks += [(client, Client, "begin_task"), (client, Client, "end_task")]
    return any(getattr(half, hook) is not getattr(base, hook) for half, base, hook in hooks)
