import numpy as np
import pytest
import torch
from plane import constant_model, filled
from proxied import SHAPE, client_in_stage, images, number_of, play_stage, recorded, server, upload, whole_batch
from support import client_states, fit, linear_model, make_client, make_strategy, parcel, same_state
from torch.nn import functional

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, CarrierError, ClassRows, Weights
from hero_flwr.clients.glfc import GLFCClient
from hero_flwr.errors import RunError
from hero_flwr.methods.families.gradient_inversion import Encoder

SMALL = {"method.name": "glfc", "method.inversion_steps": 1, "method.prototype_steps": 1, "stream.train_per_class": 16}


def bce(logits, targets):
    return functional.binary_cross_entropy_with_logits(logits, torch.tensor(targets).float(), reduction="none")


def taught(teacher_logits, known, tasks=([0], [1, 2]), **keys):
    """A client in its second task, with one sample of class 1."""
    client = client_in_stage("glfc", 1, tasks, [[0, 0]], [1], classes=len(teacher_logits), **keys)
    client.teacher, client.known = constant_model(teacher_logits), frozenset(known)
    return client


def download(client, **more):
    return {"weights": Weights.of(client.model), "encoder": Arrays.of(seed=7), **more}


def test_old_and_new_samples_are_weighted_apart():
    new, old = (torch.tensor(shares).logit()[:, None].expand(2, 2) for shares in ([0.2, 0.6], [0.9, 0.7]))
    model = linear_model()
    model.head.weight.data = torch.eye(2)
    client = client_in_stage("glfc", 1, [[0], [1]], new, [1, 1], (old, [0, 0]), model=model)
    batch, weights = whole_batch(client), torch.tensor([4 / 3, 2 / 3, 0.5, 1.5])
    assert client.weights(torch.tensor([0.8, 0.4, 0.1, 0.3]), batch).tolist() == pytest.approx(weights.tolist())
    plain = bce(batch.x, [[0, 1], [0, 1], [1, 0], [1, 0]])
    assert client.loss(batch).item() == pytest.approx((weights[:, None] * plain).mean().item())
    assert client.weights(torch.zeros(4), batch).isfinite().all()

    client.teacher, client.known = constant_model([0, 9]), frozenset([0])
    distilled = bce(batch.x, [[0.5, 1], [0.5, 1], [0.5, 0], [0.5, 0]]).mean()
    assert client.loss(batch).item() == pytest.approx(((weights[:, None] * plain).mean() + distilled).item() / 2)

    alone = client_in_stage("glfc", 1, [[0], [1]], new, [1, 1], model=model)
    assert alone.loss(whole_batch(alone)).item() == pytest.approx(plain[:2].mean().item())


@pytest.mark.parametrize(
    ("known", "tasks", "target"),
    [
        ([0], ([0], [1, 2]), [0.5, 1, 0]),
        ([0, 1, 2, 3], ([0], [1, 2]), [0.5, 1, 0]),  # the teacher is ahead of the client
        ([3], ([0], [1, 2]), [0, 1, 0]),  # nobody has trained on the client's old class
        ([0, 1], ([0, 1], [0, 1]), [0, 1]),  # Domain-IL
    ],
)
def test_the_teacher_gives_the_old_columns_that_it_knows(known, tasks, target):
    client = taught([0, 0, 0, 0], known, tasks)
    assert client.soft_targets(whole_batch(client)).tolist() == [target]


def test_the_teacher_changes_the_update_and_unseen_rows_get_no_gradient():
    gradients = []
    for logit in (0, 3):
        client = taught([logit, 0, 0, 0], [0], model=linear_model(classes=4))
        client.loss(whole_batch(client)).backward()
        gradients.append(client.model.head.bias.grad.tolist())
    assert gradients[0] == pytest.approx([1 / 12, -1 / 6, 1 / 6, 0])
    assert gradients[1][0] < gradients[0][0]


def test_a_gradient_for_each_held_class_is_sent_once_in_a_task():
    state, counts = {}, []
    for stage in (0, 0, 1, 1):
        client = client_in_stage("glfc", stage, [[0, 1, 2]] * 2, images(5), [2, 0, 2, 2, 0], classes=3, state=state)
        rows = torch.tensor(fit(client, download(client))["gradients"].rows)
        counts.append([Encoder(SHAPE, 3, 7).label(row) for row in rows])
    assert counts == [[0, 2], [], [0, 2], []]


def test_a_prototype_starts_as_a_sample_and_moves_to_a_lower_loss():
    x, losses = images(6), []
    for steps in (0, 50):
        client = make_client("glfc", x, [0, 1] * 3, method__prototype_steps=steps, model__name="cnn-bn")
        before = Weights.of(client.model)
        prototypes, labels = client.prototypes()
        assert all((x[label::2] == p).flatten(1).all(1).any() for p, label in zip(prototypes, labels, strict=True)) == (
            steps == 0
        )
        assert same_state(Weights.of(client.model), before)
        losses.append(bce(client.model(prototypes), [[1, 0], [0, 1]]).mean(1))
    assert (losses[1] < losses[0]).all()


def test_the_entropy_test_fires_on_a_rise_only():
    state, figures = {}, []
    for _ in range(2):
        client = make_client("glfc", images(2), [0, 1], classes=4, state=state)
        client.receive(parcel(**download(client, weights=filled(Weights.of(client.model), 0))))
        figures += [client.metrics["entropy"], client.metrics["entropy_signal"]]
    assert figures == pytest.approx([np.log(4), 1, np.log(4), 0])


def test_exemplars_are_herded_under_the_global_model():
    client = make_client("glfc", [[1, 0], [9, 1], [0, 1]], [0, 0, 0], model=linear_model(), train__replay=1)
    client.end_task(parcel(weights=filled(Weights.of(client.model), 3)))
    assert client.state["memory"]["x"].tolist() == [[9, 1]]
    assert client.model.head.bias.tolist() == [3, 3]


@pytest.mark.parametrize(("scores", "best"), [((40, 90, 60), 2), ((90, 90, 60), 2), ((0, 0, 0), 3)])
def test_the_best_aggregate_teaches_and_the_last_one_trains_on(scores, best):
    strategy = server("glfc")
    sent = play_stage(strategy, lambda number, _: scores[number - 1])
    assert (number_of(sent["teacher"]), number_of(sent["weights"])) == (best, 3)
    assert recorded(strategy, "teacher_round") == [best]
    assert recorded(strategy, "monitor_accuracy") == list(scores)
    assert (len(strategy.labels), strategy.best, strategy.best_score) == (0, None, 0)


def test_the_best_is_scored_again_when_the_monitor_set_grows():
    scores = {(1, 2): 100, (1, 4): 50, (2, 4): 75, (3, 4): 60}
    assert number_of(play_stage(server("glfc"), lambda *key: scores[key], [[0], [1]])["teacher"]) == 2


def test_without_images_the_last_aggregate_teaches():
    assert number_of(play_stage(server("glfc"), None, [])["teacher"]) == 3


@pytest.mark.parametrize(("cap", "labels"), [(1, [0, 0, 1, 1]), (0, [0, 0, 1, 1, 0, 0])])
def test_the_monitor_set_and_the_unweighted_mean(cap, labels):
    strategy = server("glfc", method__per_class=cap)
    strategy.aggregate([upload(strategy, 0, [0, 1]), upload(strategy, 4, [0], client=1, examples=99)])
    assert number_of(strategy.weights) == 2
    assert strategy.labels.tolist() == labels
    assert recorded(strategy, "monitor_accuracy") == [100 * labels.count(0) / len(labels)]  # all logits are equal


def test_a_large_image_is_scored_at_its_own_size():
    strategy = make_strategy("glfc", shape=(2, 40, 6))
    strategy.images, strategy.labels = torch.zeros(1, 2, 32, 6), torch.tensor([1])
    strategy.trained[1] = True
    assert strategy._score(strategy.weights) == 100


@pytest.mark.parametrize("scale", [0, 1e-30, 1e37])
def test_a_gradient_of_no_image_adds_none(scale):
    strategy = server("glfc")
    reply = upload(strategy, labels=[0])
    reply["gradients"] = ClassRows.of([0], reply["gradients"].rows * np.float32(scale))
    strategy.aggregate([reply])
    assert (len(strategy.labels), recorded(strategy, "reconstruction_failed")) == (0, [0])


@pytest.mark.parametrize("labels", [[0, 0], [2], [0, 1, 2]])
def test_gradients_beyond_one_for_each_class_of_the_task_are_refused(labels):
    strategy = server("glfc")
    with pytest.raises(CarrierError, match=f"it has {len(labels)} gradients that are not each of another class"):
        strategy.check_reply("train", upload(strategy, labels=labels, client=1))


def test_a_second_upload_in_a_stage_is_refused():
    strategy = server("glfc")
    strategy.aggregate([upload(strategy, labels=[0])])
    with pytest.raises(CarrierError, match="gradients for the second time"):
        strategy.check_reply("train", upload(strategy, labels=[1]))


def test_gradients_of_another_length_are_their_sites_fault(run, monkeypatch):
    send, short = GLFCClient.send, ClassRows.of([0], np.ones((1, 5), np.float32))
    monkeypatch.setattr(GLFCClient, "send", lambda self: {**send(self), "gradients": short})
    with pytest.raises(RunError, match=r"client 0 sent a reply that was refused: in the carrier gradients.*\[5\]"):
        run(**SMALL)


def test_a_run_sends_slow_carriers_once_and_keeps_its_budget(run):
    result = run(**SMALL, train__replay=12, train__augment=True, stream__rho=1)
    sent = result.traffic.query("payload_bytes > 0").groupby("carrier")["round"].agg(list)
    assert sent["encoder"] == [1] * 4
    assert sent["gradients"] == [1] * 4 + [3] * 4
    assert sent["teacher"] == [3] * 4
    for state in client_states(result.folder).values():
        assert len(state["memory"]["x"].unique(dim=0)) == len(state["memory"]["x"]) == 12


def test_it_needs_images(run, tmp_path):
    rows = "".join(f"{number},{number % 2}\n" for number in range(80))
    (tmp_path / "rows.csv").write_text("x,y\n" + rows)
    with pytest.raises(InputError, match="glfc needs image data"):
        run(method__name="glfc", dataset={"name": "table", "path": str(tmp_path / "rows.csv"), "label": "y"})
