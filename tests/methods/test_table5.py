"""HtFLlib's table 5: a round's payload, summed over 20 clients, with 100 classes and 512 features."""

import shutil

import pytest
from support import FIXTURES

import hero_flwr

PAIRS = 20 * 6  # of a client and a class that it holds
HEAD, PROTOTYPES, AUXILIARY = 4_104_000, 4_096_000, 73_976_640
LABEL_STATISTICS = 20 * 4 * 100
# The method's settings, then the bytes of each carrier going down, and going up.
TABLE = {
    "fd": ({"stream.rounds": 2}, {"logits": 800_000}, {"logits": 400 * PAIRS}),
    "fedproto": ({"stream.rounds": 2}, {"prototypes": PROTOTYPES}, {"prototypes": 2048 * PAIRS}),
    "fedtgp": (
        {"stream.rounds": 2, "method.server_epochs": 1, "method.server_batch_size": PAIRS},
        {"prototypes": PROTOTYPES},
        {"prototypes": 2048 * PAIRS},
    ),
    "lg_fedavg": ({}, {"head": HEAD}, {"head": HEAD}),
    "fedgh": ({}, {"head": HEAD}, {"prototypes": 2048 * PAIRS}),
    "fedgen": (
        {"method.server_steps": 1},
        {"head": HEAD, "generator": 30_646_080 - HEAD, "prior": LABEL_STATISTICS},
        {"head": HEAD, "counts": LABEL_STATISTICS},
    ),
    "fml": ({}, {"auxiliary": AUXILIARY}, {"auxiliary": AUXILIARY}),
    "fedmrl": ({}, {"auxiliary": 70_904_640}, {"auxiliary": 70_904_640}),
    "fedkd": ({"method.energy_start": 1}, {"auxiliary": AUXILIARY, "status": 20 * 16}, {"update": AUXILIARY}),
}
# Downloads in MiB. The paper gives FedMRL the figure of FML, and FedKD's depends on the ranks.
PUBLISHED = {
    "fd": 0.76,
    "fedproto": 3.89,
    "fedtgp": 3.89,
    "lg_fedavg": 3.93,
    "fedgh": 3.93,
    "fedgen": 29.22,
    "fml": 70.57,
}


@pytest.mark.parametrize("method", TABLE)
def test_metered_payloads_follow_from_the_shapes(method, tmp_path):
    own, down, up = TABLE[method]
    keys = {
        "engine.name": "inprocess",
        "dataset.name": f"{FIXTURES}/htfl.py:HUNDRED",
        "model.name": "cnn",
        "method.name": method,
        "stream.rounds": 1,
        "train.epochs": 1,
    } | own
    result = hero_flwr.run(keys, out=tmp_path / "run")
    shutil.rmtree(result.folder / "state")
    traffic = result.traffic.query(f"phase == 'train' and round == {keys['stream.rounds']} and carrier != 'framing'")
    payloads = (
        traffic[~traffic["carrier"].str.endswith(".ids")].groupby(["direction", "carrier"])["payload_bytes"].sum()
    )
    assert payloads["down"].to_dict() == down
    assert payloads["up"].to_dict() == up
    if method in PUBLISHED:
        assert payloads["down"].sum() / 2**20 == pytest.approx(PUBLISHED[method], rel=0.005)
