import yaml
from support import QUICK, client_states, outcome

import hero_flwr

KEYS = QUICK | {"stream.tasks": 3, "stream.participation": 0.25, "stream.rho": 1}


def test_replay_is_fedavg_with_the_shared_budget(tmp_path):
    for name, keys in {"replay": {}, "fedavg": {"train.replay": 250}}.items():
        hero_flwr.run(KEYS | keys, method=name, out=tmp_path / name)
    assert outcome(tmp_path / "replay") == outcome(tmp_path / "fedavg")


def test_joint_keeps_every_finished_shard_and_says_that_it_is_a_bound(tmp_path):
    hero_flwr.run(KEYS, method="joint", out=tmp_path)
    stream = hero_flwr.streams.load(tmp_path / "stream")
    for client, state in client_states(tmp_path).items():
        assert len(state["memory"]["y"]) == stream.shards["train"].sizes[client, stream.plan.orders[client][:2]].sum()
    assert yaml.safe_load((tmp_path / "method.yaml").read_bytes())["upper_bound"]
