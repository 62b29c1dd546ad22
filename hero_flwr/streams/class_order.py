"""`stream.class_order`: the tasks of a class-incremental stream, as the user lists them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hero_flwr.config import StreamSettings
from hero_flwr.datasets.names import trimmed
from hero_flwr.errors import InputError, listing, suggest


def implied(settings: StreamSettings) -> StreamSettings:
    """With the scenario that an order implies, and the number of tasks that a list of tasks does."""
    assert settings.class_order
    if settings.scenario not in (None, "class-il"):
        raise InputError(
            f"stream.class_order divides the classes into tasks, which stream.scenario={settings.scenario} does not. "
            "Set stream.scenario=class-il, or stream.class_order=null."
        )
    listed = len(settings.class_order) if isinstance(settings.class_order[0], list) else None
    if listed and settings.tasks not in (None, listed):
        raise InputError(
            f"stream.class_order lists {listed} tasks, but stream.tasks={settings.tasks}. Set stream.tasks={listed}."
        )
    return settings.model_copy(update={"scenario": "class-il", "tasks": listed or settings.tasks})


def tasks(settings: StreamSettings, class_names: Sequence[str]) -> list[np.ndarray]:
    """The class numbers of each task. A flat order is cut evenly, with the larger tasks first."""
    assert settings.class_order and settings.tasks
    groups = [item if isinstance(item, list) else [item] for item in settings.class_order]
    order = _numbers([entry for group in groups for entry in group], class_names)
    if repeated := [class_names[number] for number, count in Counter(order).items() if count > 1]:
        raise InputError(f"stream.class_order lists {listing(repeated)} more than once. List each class once.")
    if missing := [class_names[number] for number in sorted(set(range(len(class_names))) - set(order))]:
        raise InputError(f"stream.class_order lacks {listing(missing)}. List all {len(class_names)} classes.")
    if isinstance(settings.class_order[0], list):
        return np.split(np.array(order), np.cumsum([len(group) for group in groups])[:-1])
    return np.array_split(order, settings.tasks)


def _numbers(entries: Sequence[int | str], class_names: Sequence[str]) -> list[int]:
    """Classes may be named 1, 2 and 3. All integers are read in one way: as names, unless more fit as numbers."""
    by_name = {trimmed(name): number for number, name in enumerate(class_names)}
    integers = [entry for entry in entries if isinstance(entry, int)]
    are_names = sum(str(entry) in by_name for entry in integers) >= sum(0 <= e < len(class_names) for e in integers)
    numbers = []
    for entry in entries:
        if isinstance(entry, int) and not are_names and 0 <= entry < len(class_names):
            numbers.append(entry)
        elif (isinstance(entry, str) or are_names) and (name := trimmed(str(entry))) in by_name:
            numbers.append(by_name[name])
        else:
            fix = (
                suggest(entry, class_names)
                if isinstance(entry, str)
                else f"Use the numbers from 0 to {len(class_names) - 1}, or the names {listing(class_names)}."
            )
            raise InputError(f"stream.class_order lists {entry!r}, which is not a class. {fix}")
    return numbers
