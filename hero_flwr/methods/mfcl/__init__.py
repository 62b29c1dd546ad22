"""MFCL (Babakniya et al., 2023) replays old classes from a generator that the server trains without data.

After each stage, the server trains the generator against the global model and sends it to the clients, which draw fresh
synthetic samples at every step.

This file declares the method. Its halves are `strategies/mfcl.py` and `clients/mfcl.py`, and its own mathematics is in
this folder.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.data_free_settings import CODE, DataFreeSettings


class MFCLSettings(DataFreeSettings):
    w_ft: float = setting(
        1.0, "The weight of L_FT = CE(h(stopgrad f(u)), label), over real and synthetic samples u.", source=CODE, ge=0
    )
    w_kd: float = setting(
        0.1, "The weight of L_KD = mean ‖W_old[K]·(f(u) − f_old(u))‖²/|K|, for the old classes K.", source=CODE, ge=0
    )
    synthetic_batch: int = setting(128, "Synthetic samples in a client's step.", source=CODE, ge=1, le=65_536)
    lr_decay: float = setting(0.1, "γ in the rate lr·γ^(r/R) of a stage's round r of R.", source=CODE, gt=0, le=1)
    synthesis_steps: int = setting(100, "The generator's steps after a stage.", source=CODE, ge=1)
    synthesis_batch: int = setting(128, "Images in a step of the generator.", source=CODE, ge=2, le=65_536)
    noise_dim: int = setting(1000, "The width of the generator's input.", source=CODE, ge=1, le=65_536)
    generator_lr: float = setting(1e-3, "Adam's rate for the generator.", source=CODE, gt=0)
    temperature: float = setting(
        1000.0, "T in the generator's term CE(o/T, argmax o), for the teacher's logits o.", source=CODE, gt=0
    )
    w_div: float = setting(
        1.0, "The weight of L_div = 1 − H(p̄)/ln q, for the mean prediction p̄ over q classes.", source=CODE, ge=0
    )
    w_bn: float = setting(
        50.0, "The weight of L_BN = mean KL(N(μ, v) ‖ N(μ̂, v̂)), of stored against batch statistics.", source=CODE, ge=0
    )
    w_prior: float = setting(1e-3, "The weight of L_pr = MSE(x̂, blur(x̂)).", source=CODE, ge=0)


METHOD = Method(
    name="mfcl",
    description="MFCL: clients replay samples of a generator that the server has trained against the last global model",
    paper="Babakniya et al., 2023",
    strategy="hero_flwr.strategies.mfcl:MFCL",
    client="hero_flwr.clients.mfcl:MFCLClient",
    settings=MFCLSettings,
    defaults={"train.lr": 0.1, "train.weight_decay": 1e-5, "train.batch_size": 32},
    scored="global",
    needs=["same_model", "images", "batch_norm"],
    assumptions=Assumptions(generator=True, server_information="the classes of each task"),
    fidelity="adapted",
    differences="Old classes are those that any participant has trained on, less the client's current ones. "
    "Clients are weighted by their real samples. L_FT reuses the step's features, so BatchNorm's statistics are "
    "updated once a step, not twice.",
)
