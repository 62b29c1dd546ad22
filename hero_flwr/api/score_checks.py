"""Whether a table holds exactly the scores that AFA, AF and B10 are defined over.

The formulas take means over whatever rows they get, so a lost or a surplus row would give a wrong number in silence.
"""

import itertools
from collections.abc import Callable, Iterable

import pandas as pd

from hero_flwr.errors import InputError, listing
from hero_flwr.streams import Plan, Stream

Key = tuple[int, int, int, int]
_KEY = ["stage", "round", "client", "task"]
_RULE = "After each stage, every client needs a score for each task that it has met."


def completed(rows: pd.DataFrame, stream: Stream | None) -> pd.DataFrame:
    """The checked rows, with the rounds and, where the stream knows them, the samples that they did not state."""
    has_rounds = "round" in rows
    if not has_rounds:
        rows = rows.assign(round=(rows["stage"] + 1) * (stream.plan.rounds if stream else 1))

    def name(key: Key) -> str:
        return f"(client {key[2]}, stage {key[0]}, task {key[3]}{f', round {key[1]}' * has_rounds})"

    def refuse(wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            others = f" The table has {wrong.sum()} such rows." * bool(wrong.sum() > 1)
            raise InputError(f"{wrong.idxmax()}: {name(_keys(rows[wrong])[0])} {problem}{others}")

    refuse(rows.duplicated(_KEY), "is a duplicate. Keep one score, or tell the two apart in a column round.")
    metric = _metric(rows, stream)
    sizes = stream.shards["test"].sizes if stream and stream.shards["train"].sizes.any() else None
    if stream:
        _require_in_plan(rows, stream.plan, refuse)
    expected = _of_plan(rows, stream.plan) if stream else _of_table(rows)
    held = set(_keys(rows))
    absent = [key for key in expected if key not in held]
    if missing := [key for key in absent if sizes is None or sizes[key[2:]]]:
        raise InputError(f"The table is missing {listing([name(key) for key in missing], 5)}. {_RULE}")
    if not stream:
        _require_one_new_task(rows)

    is_blank = rows["score"].isna()
    if sizes is not None:
        actual = pd.Series(sizes[rows["client"], rows["task"]], rows.index)
        refuse(~is_blank & (actual == 0), "has a score, but its test shard is empty. Leave the row out.")
        if "samples" not in rows:
            rows = rows.assign(samples=actual)
        elif metric == "accuracy":
            refuse(
                ~is_blank & (rows["samples"] != actual),
                "has another number of samples than its test shard. Score the whole test shard of this stream.",
            )
    is_empty = rows["samples"] == 0 if "samples" in rows else pd.Series(False, rows.index)
    refuse(~is_blank & is_empty, "has a score of 0 samples. Leave the score empty.")
    if metric != "ap":  # average precision does not exist for a shard in which no assay has both classes
        refuse(is_blank & ~is_empty, "has a score that is NaN or empty. Only a row of 0 samples may lack its score.")
    if is_blank[rows["round"] == rows["round"].max()].all():
        raise InputError("Every score of the last stage is NaN or empty. Check the code that scores.")
    unscored = pd.DataFrame(absent, columns=_KEY).assign(score=float("nan"), samples=0)
    return pd.concat([rows, unscored] if absent else [rows], ignore_index=True).assign(metric=metric)


def _keys(rows: pd.DataFrame) -> list[Key]:
    return list(rows[_KEY].itertuples(index=False, name=None))


def _metric(rows: pd.DataFrame, stream: Stream | None) -> str:
    named = set(rows.get("metric", ())) | ({stream.metric} if stream else set())
    if len(named) > 1:
        whose = "The table and the stream have" if stream else "The table has"
        raise InputError(f"{whose} the metrics {listing(sorted(named))}. Keep the rows of one.")
    return named.pop() if named else "accuracy"


def _require_in_plan(rows: pd.DataFrame, plan: Plan, refuse: Callable[[pd.Series, str], None]) -> None:
    for column, count in (("stage", plan.stages), ("client", plan.clients), ("task", len(plan.tasks))):
        refuse(rows[column] >= count, f"is not in the stream, whose {column}s are numbered 0 to {count - 1}.")
    refuse(
        (rows["round"] - 1).clip(lower=0) // plan.rounds != rows["stage"],
        f"has a round of another stage. The stream has {plan.rounds} in each, counted from 1 over the whole run.",
    )
    refuse(
        pd.Series([task not in plan.met(client, stage) for stage, _, client, task in _keys(rows)], rows.index),
        "is a task that the client has not met by then. A client's task in a stage is orders[client][stage], "
        "in the stream's orders.json.",
    )


def _evaluations(rows: pd.DataFrame) -> set[tuple[int, int]]:
    return {key[:2] for key in _keys(rows)}


def _of_plan(rows: pd.DataFrame, plan: Plan) -> Iterable[Key]:
    ends = {(stage, (stage + 1) * plan.rounds) for stage in range(plan.stages)}
    for (stage, number), client in itertools.product(sorted(ends | _evaluations(rows)), range(plan.clients)):
        yield from ((stage, number, client, task) for task in plan.met(client, stage))


def _of_table(rows: pd.DataFrame) -> Iterable[Key]:
    """Without the stream, a client has met a task from the first stage in which it has a score for it."""
    for column in ("stage", "client"):
        for before, after in itertools.pairwise(sorted(set(rows[column]))):
            if after > before + 1:
                raise InputError(f"The table is missing every row of {column} {before + 1}. {_RULE}")
    evaluations = sorted(_evaluations(rows))
    for (client, task), first in rows.groupby(["client", "task"])["stage"].min().items():
        yield from ((stage, number, client, task) for stage, number in evaluations if stage >= first)


def _require_one_new_task(rows: pd.DataFrame) -> None:
    """This is all that shows a missing first score of a task, or a score from before the task was met."""
    firsts = rows.groupby(["client", "task"], as_index=False)["stage"].min()
    new = firsts.groupby(["client", "stage"])["task"].agg(list).to_dict()
    for client, stage in itertools.product(sorted(set(rows["client"])), sorted(set(rows["stage"]))):
        if not (tasks := new.get((client, stage))):
            raise InputError(
                f"The table is missing the new task of client {client}, stage {stage}. {_RULE} "
                "If clients stay on a task for several stages, pass the stream."
            )
        if len(tasks) > 1:
            raise InputError(
                f"Client {client}, stage {stage}, has the first scores of the tasks {listing(tasks)}, but a client "
                "meets one task in a stage. Leave out the tasks that it has not met, or add the earlier stages."
            )
