import numpy as np
import pytest
import torch
from plane import points
from support import fit, make_client, make_strategy, same_state
from torch import nn

import hero_flwr
from hero_flwr import datasets, streams
from hero_flwr.carriers import Arrays, CarrierError, Parcel, Reply, Samples
from hero_flwr.models import Model
from hero_flwr.streams import Plan, Task

SMALL = {"method.server_width": 4, "method.server_epochs": 1, "train.batch_size": 4}
TASKS = [(0, 1), (2, 3)]


class Site:
    """One client, built anew for each message, on points in the plane. Its stream has two tasks."""

    def __init__(self, each=8, **keys):
        self.state, self.stage, self.each, self.keys = {}, 0, each, SMALL | keys

    def client(self):
        classes = list(TASKS[self.stage])
        client = make_client(
            "tagfed", *points(0, classes, self.each), classes=4, seen=classes, state=self.state, **self.keys
        )
        client.stage = client.task = self.stage
        with torch.random.fork_rng():
            torch.manual_seed(0)
            extractor = nn.Sequential(nn.Linear(2, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Linear(24, 128), nn.ReLU())
            client.model = client.keep("model", Model(extractor, nn.Linear(128, 4), 128, 128))
        return client

    def do(self, action):
        client = self.client()
        with pytest.MonkeyPatch.context() as patch:
            initial = Site().client().model
            patch.setattr("hero_flwr.clients.tagfed.build", lambda *_: initial)
            result = action(client)
        client.save_kept()
        self.metrics = client.metrics
        return result

    def begin(self, stage):
        self.stage = stage
        self.do(lambda client: client.begin_task())
        return self

    def first_half(self):
        return self.do(lambda client: fit(client, {"schedule": Arrays.of(tasks=len(TASKS))}))

    def second_half(self, logits=None):
        rows = np.zeros((2 * self.each, 2)) if logits is None else logits
        return self.do(lambda client: fit(client, {"logits": Arrays.of(rows=np.float32(rows))}, "distil"))

    def end(self):
        self.do(lambda client: client.end_task(Parcel()))

    def learn(self, stage, rounds):
        self.begin(stage)
        for _ in range(rounds):
            self.first_half()
            self.second_half()
        self.end()
        return self

    def free(self):
        return int((self.state["tags"]["extractor.0.weight"] == 0).sum())

    @torch.no_grad()
    def scores(self):
        return self.client().predictor(Parcel()).eval()(torch.tensor(points(1, range(4))[0]))


def test_a_finished_sub_model_gives_the_same_bits_after_the_next_task():
    site = Site(**{"train.weight_decay": 0.01, "method.mask_lr": 0.002}).learn(0, rounds=2)
    before = site.scores()
    after = site.learn(1, rounds=2).scores()
    assert torch.equal(before[:, :2], after[:, :2])
    assert 0 < site.metrics["selected_share"] < 1
    assert after[:16, :2].argmax(1).tolist() == after[16:, 2:].argmax(1).tolist() == [0] * 8 + [1] * 8
    assert site.metrics["task_given_train_accuracy"] == 100


def test_one_round_is_dense_and_three_prune_in_equal_steps():
    site, free = Site().begin(0), []
    for _ in range(5):
        for half in (site.first_half, site.second_half):
            half()
            free.append(site.free())
    assert free == [0, 0, 4, 8, 12, 16, 20, 24, 24, 24]


def test_a_new_task_copies_batch_norm_and_starts_a_new_head():
    site = Site().learn(0, rounds=1)
    before, initial = site.client().model, Site().client().model
    site.begin(1).do(lambda client: client.receive({"schedule": Arrays.of(tasks=2)}))
    after = site.client().model
    assert same_state(after.extractor[1].state_dict(), before.extractor[1].state_dict())
    assert same_state(after.head.state_dict(), initial.head.state_dict())
    assert after.extractor[0].weight.all()
    assert not before.extractor[0].weight.all()


@pytest.mark.parametrize("recalibrate", [False, True])
def test_the_stages_end_finishes_the_pruning(recalibrate):
    site = Site(**{"method.recalibrate": recalibrate}).learn(0, rounds=1)
    assert site.free() == 24
    client = site.client()
    linear, norm = client.model.extractor[:2]
    assert torch.allclose(norm.running_mean, linear(client.shard.x).mean(0), atol=1e-5) == recalibrate


def test_a_missed_stage_is_recorded_takes_no_weights_and_is_never_predicted():
    site = Site().learn(0, rounds=0)
    assert (site.metrics, site.free()) == ({"missed_task": 1}, 48)
    assert set(site.learn(1, rounds=1).scores().argmax(1).tolist()) == {2, 3}


def test_a_site_that_misses_a_stages_end_still_freezes_its_sub_model():
    site = Site().begin(0)
    site.first_half()
    assert site.begin(1).free() == 24
    assert len(site.learn(1, rounds=1).client().predictor(Parcel()).members) == 2


@pytest.mark.parametrize(("epochs", "each", "steps"), [(5, 8, [12, 20]), (1, 8, [2, 4]), (1, 1, [1, 2])])
def test_both_halves_train(epochs, each, steps):
    site, counted = Site(each, **{"train.epochs": epochs}).begin(0), []
    for half in (site.first_half, site.second_half):
        half()
        counted.append(int(site.state["model"]["extractor.1.num_batches_tracked"]))
    assert counted == steps


def test_the_client_follows_the_servers_rows():
    site = Site(**{"method.client_share": 0, "train.epochs": 10, "train.lr": 0.02}).begin(0)
    wrong = 1 - site.first_half()["samples"]["labels"]
    site.second_half(5 * np.eye(2)[wrong])
    assert site.scores()[:16].argmax(1).tolist() == wrong.tolist()
    with pytest.raises(CarrierError, match=r"not float32\[16, 2\]"):
        site.second_half(np.zeros((15, 2)))


def test_replayed_samples_are_negatives_and_are_not_uploaded():
    plain, replaying = (Site(**{"train.replay": budget}).learn(0, 1).learn(1, 2).scores() for budget in (0, 16))
    assert replaying[:16, 2:].amax(1).mean() < 0 < plain[:16, 2:].amax(1).mean()
    reply = Site(**{"train.replay": 16}).learn(0, 1).begin(1).first_half()
    assert (reply.examples, set(reply["samples"]["labels"])) == (32, {2, 3})


def test_no_weights_travel_and_the_upload_is_linear_in_the_shard():
    for each in (1, 4, 8):
        site = Site(each).begin(0)
        upload = site.first_half()
        assert {name: list(carrier.arrays) for name, carrier in upload.items()} == {
            "task": ["id"],
            "samples": ["features", "logits", "labels"],
        }
        assert sum(array.nbytes for array in upload["samples"].arrays.values()) == 2 * each * (128 * 4 + 2 * 4 + 8)
        assert not site.second_half()


def upload(client, task, seed=0, **changes):
    rng = np.random.default_rng([client, seed])
    features, logits = (rng.standard_normal((4 + client, width), np.float32) for width in (128, 2))
    arrays = {"features": features, "logits": logits, "labels": np.resize(TASKS[task], 4 + client)} | changes
    return Reply(client, 4, {"task": Arrays.of(id=task), "samples": Samples(arrays)})


class Server:
    """Clients 0 and 1 start on task 0, and client 2 on task 1."""

    def __init__(self, **keys):
        self.strategy = make_strategy("tagfed", classes=4, exchange=self.exchange, **SMALL | keys)
        self.context, self.records = self.strategy._context, []
        self.context.plan = Plan(list("abcd"), [], [Task(task) for task in TASKS], [[0, 1], [0, 1], [1, 0]], [[[0]]])
        self.context.record = lambda *record: self.records.append(record)

    def exchange(self, name, requests):
        self.sent[name] = requests
        return self.replies if name == "train" else []

    def round(self, *replies):
        """The logits that each client gets back."""
        self.replies, self.sent = replies, {}
        self.strategy.round([reply.client for reply in replies])
        return {client: carriers["logits"]["rows"] for client, carriers in self.sent.get("distil", {}).items()}


def test_an_upload_reaches_its_own_group_only():
    first, second = (Server().round(upload(0, 0, seed), upload(1, 0), upload(2, 1)) for seed in (0, 1))
    assert [rows.shape for rows in first.values()] == [(4, 2), (5, 2), (6, 2)]
    assert not np.array_equal(first[1], second[1])
    assert np.array_equal(first[2], second[2])


@pytest.mark.parametrize("share", [0, 1])
def test_the_server_learns_the_labels_or_the_clients_logits_row_by_row(share):
    labels = [np.array([2, 3, 3, 2]), np.array([3, 3, 2, 3, 2])]
    replies = [upload(k, 1, labels=y, logits=5 * np.eye(2, dtype=np.float32)[3 - y]) for k, y in enumerate(labels)]
    keys = {"method.server_share": share, "method.server_epochs": 30, "method.server_lr": 0.05, "train.batch_size": 9}
    server = Server(**keys)
    server.context.stage = 1
    for client, rows in server.round(*replies).items():
        assert rows.argmax(1).tolist() == (labels[client] - 2 if share else 3 - labels[client]).tolist()


def test_a_tasks_model_waits_for_the_clients_that_reach_it_later():
    early, fresh = Server(), Server()
    early.round(upload(0, 0))
    early.strategy.end_stage()
    early.context.stage = fresh.context.stage = 1
    assert not np.array_equal(early.round(upload(2, 0))[2], fresh.round(upload(2, 0))[2])
    early.strategy.end_stage()
    assert early.strategy.models == {}


def test_an_empty_shard_takes_no_part():
    site = Site(each=0).begin(0)
    assert Server().round(site.first_half()) == {}
    site.end()
    assert site.metrics == {"missed_task": 1}


BAD = {
    "names task 1": upload(0, 1),
    "no carrier samples": Reply(0, 4, {}),
    "id is int64.2.": Reply(0, 4, {**upload(0, 0), "task": Arrays.of(id=[0, 0])}),
    "at least one sample": Reply(
        0, 4, {**upload(0, 0), "samples": Samples({k: v[:0] for k, v in upload(0, 0)["samples"].arrays.items()})}
    ),
    "not a class of task 0": upload(0, 0, labels=np.array([0, 1, 2, -1])),
    "labels is float64": upload(0, 0, labels=np.zeros(4)),
    "logits is float32.rows, 3.": upload(0, 0, logits=np.zeros((4, 3), np.float32)),
    "features is float32.rows, 5.": upload(0, 0, features=np.zeros((4, 5), np.float32)),
    "features has values beyond": upload(0, 0, features=np.full((4, 128), -1e30, np.float32)),
    "extra missing or extra": upload(0, 0, extra=np.zeros(4)),
}


@pytest.mark.parametrize("error", BAD)
def test_a_bad_upload_is_refused(error):
    server = Server()
    with pytest.raises(CarrierError, match=error):
        server.strategy.check_reply("train", BAD[error])
    server.strategy.check_reply("train", upload(1, 0))


def test_a_wrong_layer_is_refused_before_round_1(run, tmp_path):
    with pytest.raises(hero_flwr.InputError, match=r"method\.layer=layer2 is not a layer .* 0, 1, 2, output"):
        run(method__name="tagfed", method__layer="layer2")
    assert not (tmp_path / "run" / "state" / "checkpoint.safetensors").exists()


def test_exported_programs_score_what_the_run_scored(run, tmp_path):
    """The clients end with two sub-models, one and none."""
    keys = {"stream.clients": 3, "stream.train_per_class": 8, "stream.rho": 1.0, "stream.participation": 0.34}
    result = run(method__name="tagfed", model__name="cnn-bn", seed=0, **SMALL | keys)
    missed = result.table("diagnostics").query("name == 'missed_task'").groupby("client")["value"].sum()
    assert sorted(missed) == [0, 1, 2]
    models = hero_flwr.export(result.folder, tmp_path / "models")
    stream = streams.load(result.folder / "stream")
    dataset = datasets.load(stream.dataset)
    for client, rows in result.scores.query("stage == 1").groupby("client"):
        program = torch.export.load(models / f"client-{client}.pt2").module()
        for row in rows.itertuples():
            index = stream.shards["test"].of(client, row.task)
            predicted = program(torch.tensor(dataset.x[index])).argmax(1).numpy()
            assert 100 * (predicted == dataset.y[index]).mean() == pytest.approx(row.score)
