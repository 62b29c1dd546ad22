"""The settings that FedGH and FedTGP share, as methods whose server trains on the clients' class means."""

from hero_flwr.config import Settings, setting


class PrototypeTrainingSettings(Settings):
    """What the methods whose server trains on uploaded prototypes have in common."""

    server_lr: float = setting(0.01, "The rate of the server's plain SGD.", source="HtFLlib's code and total.sh", ge=0)
    server_epochs: int = setting(
        1,
        "The server's passes over the prototypes in a round.",
        source="HtFLlib's total.sh (its command line defaults to 100)",
        ge=1,
    )
    server_batch_size: int = setting(10, "Prototypes in a server step.", source="HtFLlib's code", ge=1)
    keep_uploads: bool = setting(
        False,
        "Train on the latest prototype of every client and class, not only on this round's. HtFLlib does not.",
        source="HtFLlib's code",
    )
