"""TagFed (Wang et al., 2024) prunes each client's network into one frozen sub-model for each task.

Clients on the same task form a group, which distils to and from that task's model on the server. Features and logits
travel, and weights never do.

This file declares the method. Its halves are `strategies/tagfed.py` and `clients/tagfed.py`, and its own mathematics is
in this folder.
"""

from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Assumptions, Method

_CODE = "the official code"


class TagFedSettings(Settings):
    temperature: float = setting(5.0, "τ in D(t, z) = τ²·KL(softmax(t/τ) ‖ softmax(z/τ)) / |N|.", source=_CODE, gt=0)
    client_share: float = setting(
        0.9, "a_c in the second half's loss, a_c·BCE + (1 − a_c)·D(z_server, z).", source=_CODE, ge=0, le=1
    )
    server_share: float = setting(
        0.9, "a_s in the server's loss, a_s·BCE + (1 − a_s)·D(z_client, z).", source=_CODE, ge=0, le=1
    )
    nesterov: bool = setting(True, "Whether the momentum of the clients' SGD is Nesterov's.", source=_CODE)
    dense_rounds: int = setting(1, "A client's rounds on a task before it prunes.", source=_CODE, ge=0)
    prune_rounds: int = setting(
        3, "Its next rounds, which reach the task's sparsity in equal steps.", source=_CODE, ge=1
    )
    recalibrate: bool = setting(
        True,
        "Measure BatchNorm's statistics again if weights are pruned at a stage's end.",
        source="our choice: in the official code every client finishes its pruning while it trains",
    )
    mask_lr: float = setting(1e-4, "The rate of the selection mask's Adam.", source=_CODE, ge=0)
    mask_start: float = setting(0.01, "The first value of the selection mask m.", source=_CODE)
    mask_threshold: float = setting(0.005, "θ: a sub-model reads an earlier task's weight where m > θ.", source=_CODE)
    layer: str | None = setting(
        None,
        "The extractor's layer whose output is uploaded, or `output` for the extractor's own. "
        "Default: the end of the second stage, or of the last where there are fewer.",
        source="the official code for ResNet-18; the rule for other models is ours",
        min_length=1,
    )
    server_width: int = setting(
        256, "The channels of a server model's first stage; the second has twice as many.", source=_CODE, ge=1, le=2048
    )
    server_epochs: int = setting(20, "The server's passes over a group's uploads in a round.", source=_CODE, ge=1)
    server_lr: float = setting(0.2, "The rate of the server's SGD.", source=_CODE, ge=0)
    server_weight_decay: float = setting(1e-5, "The server's L2 penalty.", source=_CODE, ge=0)


METHOD = Method(
    name="tagfed",
    description="TagFed: a pruned, frozen sub-model for each task, distilled with a server model of that task",
    paper="Wang et al., 2024",
    strategy="hero_flwr.strategies.tagfed:TagFed",
    client="hero_flwr.clients.tagfed:TagFedClient",
    settings=TagFedSettings,
    defaults={"train.lr": 0.2, "train.momentum": 0.9, "train.batch_size": 128},
    needs=["same_model"],
    assumptions=Assumptions(
        personalization=True,
        server_information="each client's task, and the features, logits and label of every training sample",
    ),
    fidelity="adapted",
    differences="Prediction has no task id: it takes the highest logit of all sub-models. Tasks never recur, so "
    "none is retrained. Each task keeps 1/T of a layer, not a tenth. Pruning follows the client's own "
    "participations; what is left is pruned at the stage's end, and BatchNorm's statistics are then measured again. "
    "Freed weights are drawn afresh. No test sample is uploaded. The server's shortcuts have BatchNorm.",
)
