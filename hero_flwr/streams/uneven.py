"""Beyond HERO: clients that skip tasks, and clients that move through them at different rates.

Both only make a client stay on a task for several stages, so every client has a task in every stage.
"""

from collections.abc import Mapping

import numpy as np

from hero_flwr import seeds
from hero_flwr.config import StreamSettings
from hero_flwr.errors import InputError
from hero_flwr.streams.stream import Plan, Shards


def by_stage(orders: list[list[int]], settings: StreamSettings, seed: int) -> list[list[int]]:
    """Each client's task in each stage, from its order of all tasks."""
    clients, tasks = len(orders), len(orders[0])
    if settings.uneven and min(clients, tasks) < 2:
        raise InputError(
            f"stream.{next(iter(settings.uneven))} needs at least 2 clients and 2 tasks, and this stream has "
            f"{clients} and {tasks}. Unset it, or raise stream.{'tasks' if tasks < 2 else 'clients'}."
        )
    if settings.skip:
        skipped = draw_skipped(clients, tasks, settings.skip, seeds.generator(seed, "skipped tasks"))
        orders = list(map(without, orders, skipped))
    if settings.slowdown > 1:
        paces = seeds.generator(seed, "paces").permutation(np.linspace(1, settings.slowdown, clients))
        orders = [at_pace(order, pace, settings.stages) for order, pace in zip(orders, paces, strict=True)]
    return orders


def draw_skipped(clients: int, tasks: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of (client, task) pairs, spread evenly over both."""
    count, most = max(1, round(share * clients * tasks)), clients * tasks - max(clients, tasks)
    if count > most:
        raise InputError(
            f"stream.skip={share} would leave a client without a task, or a task without a client. "
            f"Set it to {100 * most // (clients * tasks) / 100} or less."
        )
    skipped, so_far = np.zeros((clients, tasks), bool), np.zeros(tasks)
    for turn, client in enumerate(rng.permutation(clients)):
        least_skipped = np.lexsort((rng.random(tasks), so_far))
        skipped[client, least_skipped[: count // clients + (turn < count % clients)]] = True
        so_far += skipped[client]
    return skipped


def without(order: list[int], skipped: np.ndarray) -> list[int]:
    """A skipped task's turn goes to the task before it, or at the start to the first that is kept."""
    turns = [next(task for task in order if not skipped[task])]
    for task in order:
        turns.append(turns[-1] if skipped[task] else task)
    return turns[1:]


def at_pace(order: list[int], pace: float, stages: int) -> list[int]:
    """Turn i starts in the stage nearest to i·pace, and the last lasts until the run ends."""
    starts = np.floor(np.arange(len(order)) * pace + 0.5).astype(int)
    return np.repeat(order, np.diff(starts, append=stages)).tolist()


def drop_skipped(shards: Mapping[str, Shards], plan: Plan) -> dict[str, Shards]:
    """A skipped shard's samples go to nobody, so every other shard stays as it was dealt."""
    held = plan.held()
    return {split: part.only(held) for split, part in shards.items()}
