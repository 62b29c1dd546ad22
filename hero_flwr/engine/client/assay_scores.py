"""What a site scores on multi-label data, where AP takes accuracy's place."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import nn

from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import TRAIN, Request
from hero_flwr.streams import ClientStream, molecules
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import assay_precisions


@dataclass
class AssayScores:
    rows: list[Any] = field(default_factory=list)
    """For `Answer.precisions`."""
    skipped: int = 0
    """How many assays, over all test shards, lacked positives or negatives."""

    def add(self, split: str, task: int | None, predictor: nn.Module, shard: Shard) -> None:
        each = assay_precisions(predictor, shard)
        scored = each[~np.isnan(each)]
        self.rows.append((split, task, 100 * float(scored.mean()) if len(scored) else None, len(shard)))
        self.skipped += len(each) - len(scored) if split == "test" else 0


def scores_local_model(job: Job, stream: ClientStream, request: Request) -> bool:
    """For the local-global gap: the model that a participant has trained in a stage's last round."""
    is_last = request.exchange == TRAIN and request.round % stream.plan.rounds == 0
    return is_last and stream.dataset.inputs.multilabel and job.method.scored == "global"


def scores_official_split(job: Job, stream: ClientStream, request: Request) -> bool:
    """After the last round. A global model is the same everywhere, so client 0 alone scores it."""
    is_last = request.round == stream.plan.stages * stream.plan.rounds
    is_asked = job.method.scored == "personal" or stream.client == 0
    return is_last and is_asked and molecules.has_official_split(stream.dataset, job.config.stream)
