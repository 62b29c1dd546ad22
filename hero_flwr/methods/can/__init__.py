"""An approximation of CAN (Rong et al., 2025), in which the clients steer the server's generative replay.

The client that knows a class best guides the synthesis of its images, and each client is sent most images of the
classes that it forgets most. The method extends TARGET. Only the paper's abstract was available, so the formulas are
ours.

This file declares the method. Its halves are `strategies/can.py` and `clients/can.py`, and its own mathematics is in
this folder.
"""

from typing import Literal

from hero_flwr.config import setting
from hero_flwr.config.base import source_of
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.data_free_settings import CODE
from hero_flwr.methods.target import METHOD as TARGET
from hero_flwr.methods.target import TargetSettings

OURS = "our choice"


class CANSettings(TargetSettings):
    alpha: float = setting(1.0, "α in the client's loss CE + α·L_KD.", source=OURS, ge=0)
    softmax: Literal["joint", "split"] = setting(
        "joint",
        "Whether the client's two terms cover old and new classes together, or apart as in TARGET.",
        source=OURS,
    )
    client_mask: Literal["shared", "strict"] = setting(
        "strict",
        "Whether a buffer may hold every class of the pool, or only those that its client has met.",
        source=OURS,
    )
    buffer_size: int = setting(512, "The synthetic images that a client is sent.", source=OURS, ge=1, le=1_000_000)
    w_expert: float = setting(1.0, "The weight of CE(expert(x̂), ŷ) in the generator's loss.", source=OURS, ge=0)
    pool_size: int = setting(8000, "The newest images that a synthesis keeps.", source=CODE, ge=1)


for _field in CANSettings.model_fields.values():  # the code that the inherited settings cite is not CAN's
    _field.json_schema_extra = {"source": str(source_of(_field)).replace(CODE, "TARGET's code")}

METHOD = Method(
    name="can",
    description="CAN-style: expert clients guide the synthesis, and each client replays most what it forgets most",
    paper="Rong et al., 2025",
    strategy="hero_flwr.strategies.can:CAN",
    client="hero_flwr.clients.can:CANClient",
    settings=CANSettings,
    defaults=TARGET.defaults,
    scored="global",
    needs=["same_model", "images", "batch_norm"],
    assumptions=Assumptions(
        generator=True,
        server_information="each client's samples and correct predictions by class, and the inputs' range",
    ),
    fidelity="approximation",
    differences="Only the paper's abstract could be read, and the authors' repository has no code. The choice of "
    "experts, their term in the generator's loss, the measure of forgetting, the division of the buffer and the "
    "client's loss are our own. The generator and its schedule are TARGET's.",
    track="heterogeneous",
)
