import math

import numpy as np
import pytest
import torch
from plane import Federation, batch, points, with_other_neighbour
from support import FIXTURES, fit, make_client, make_strategy, parcel, rows, same_state
from torch import nn
from torch.nn import functional

import hero_flwr
from hero_flwr.carriers import Arrays, ClassRows, Reply, Weights
from hero_flwr.datasets import Inputs
from hero_flwr.methods.fedl2g.lookahead import lookahead_gradient
from hero_flwr.models import Model, ModelSpec, build

VARIANTS = ["features", "logits"]


def download(classes=2, width=2, warming_up=True, updated=None):
    guides = np.random.default_rng(0).standard_normal((classes, width), np.float32)
    status = Arrays.of(warming_up=warming_up, updated=np.ones(classes, bool) if updated is None else updated)
    return parcel(guides=Arrays.of(guides=guides), status=status)


def test_the_scalar_case_on_paper():
    model, one = nn.Linear(1, 1, bias=False), torch.ones(1, 1)
    nn.init.ones_(model.weight)
    gradient = lookahead_gradient(
        model,
        one,
        lambda guides: functional.mse_loss(model(one), guides),
        0.1,
        one,
        lambda output: functional.cross_entropy(functional.pad(output, (0, 1)), torch.tensor([0])),
    )
    assert gradient.item() == pytest.approx(-0.2 / (1 + math.e))


@pytest.mark.parametrize("guide", VARIANTS)
def test_the_upload_matches_finite_differences(guide):
    torch.manual_seed(0)
    model = Model(nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Tanh()), nn.Linear(3, 3), 3, 3).double()
    client = make_client("fedl2g", *points(0, each=4), classes=3, model=model, method__guide=guide, train__batch_size=4)
    client.shard = type(client.shard)(client.shard.x.double(), client.shard.y, nn.Identity())
    client.receive(download(3, 3))
    client.guides = client.guides.double()
    before = Weights.of(model)
    sent = client.send()["gradients"]
    assert same_state(Weights.of(model), before)
    quiz, study = (part.batch(torch.arange(4)) for part in client.split)

    def quiz_loss(guides):
        model.zero_grad()
        client.guided_loss(study, guides, client.guided).backward()
        stepped = {name: parameter - client.lr * parameter.grad for name, parameter in model.named_parameters()}
        return functional.cross_entropy(torch.func.functional_call(model, stepped, quiz.x), quiz.y).item()

    steps = 1e-5 * torch.eye(9, dtype=torch.float64).view(9, 3, 3)
    slopes = [(quiz_loss(client.guides + step) - quiz_loss(client.guides - step)) / 2e-5 for step in steps]
    assert sent.classes.tolist() == sorted(set(study.y.tolist()))
    assert sent.dense(3)[0].flatten() == pytest.approx(slopes, abs=1e-9)


@pytest.mark.parametrize(("clip", "move"), [(100, -0.2), (1, -0.1)])
def test_rows_are_averaged_over_their_senders_and_clipped(clip, move):
    strategy = make_strategy("fedl2g", method__server_lr=0.1, method__clip=clip)
    before = strategy.guides
    strategy.aggregate([Reply(k, 1, {"gradients": rows(ClassRows, [1], [[v, 0]])}) for k, v in enumerate((1, 3))])
    assert strategy.guides - before == pytest.approx(np.array([[0, 0], [move, 0]]), abs=1e-6)
    assert strategy.configure(0)["status"]["updated"].tolist() == [False, True]


@pytest.mark.parametrize("guide", VARIANTS)
def test_the_warm_up_trains_guides_and_no_model(guide):
    first, second = with_other_neighbour("fedl2g", method__guide=guide, method__warmup_rounds=1)
    weights, guides = first.weights(), first.strategy.guides
    assert same_state(first.run().weights(), weights)
    assert not np.array_equal(first.strategy.guides, guides)
    assert not same_state(first.run().weights(), second.run(2).weights())


def test_the_quiz_is_fixed_and_never_trained_on():
    federation = Federation("fedl2g", [points(0)], method__warmup_rounds=0)
    quiz, study = federation.client(0).split
    assert (len(quiz), len(study)) == (4, 12)
    assert not (quiz.x[:, None] == study.x).all(2).any()
    assert federation.run(2).upload().examples == 12
    assert torch.equal(federation.client(0).split[0].x, quiz.x)


def test_a_small_client_trains_on_everything_and_sends_no_row():
    reply = fit(make_client("fedl2g", *points(0, each=3), train__batch_size=4), download(2, 128, warming_up=False))
    assert (reply.examples, len(reply["gradients"].classes)) == (6, 0)


def test_a_guide_that_is_still_random_does_not_pull():
    client = make_client("fedl2g", *points(0))
    client.receive(download(2, 128, updated=np.array([True, False])))
    for label, pulled in enumerate([True, False]):
        sample = batch([[1, 2]], [label])
        assert (client.loss(sample) > functional.cross_entropy(client.model(sample.x), sample.y)) == pulled


def test_logits_of_unseen_classes_are_not_guided():
    client = make_client("fedl2g", *points(0), classes=3, seen=[0, 1], method__guide="logits", train__batch_size=4)
    assert fit(client, download(3, 3))["gradients"].known.all(0).tolist() == [True, True, False]


@pytest.mark.parametrize("name", ["lstm", "gru", "transformer1-h1"])
def test_recurrent_and_attention_layers_have_the_second_derivative(name):
    model = build(ModelSpec(name, 4), Inputs("text", (3,), 2, vocabulary=5), 0)
    tokens = torch.tensor([[1, 2, 3], [4, 1, 0]])
    gradient = lookahead_gradient(
        model, torch.ones(2, 4), lambda guides: functional.mse_loss(model.features(tokens), guides), 0.1, tokens,
        lambda logits: functional.cross_entropy(logits, torch.tensor([0, 1])),
    )  # fmt: skip
    assert gradient.isfinite().all()
    assert gradient.any()


def test_each_variant_has_its_own_rate_and_width():
    features, logits = (make_strategy("fedl2g", classes=100, width=512, method__guide=guide) for guide in VARIANTS)
    assert (features.settings.server_lr, logits.settings.server_lr) == (100, 0.1)
    assert [20 * side.configure(0)["guides"]["guides"].nbytes for side in (features, logits)] == [4_096_000, 800_000]
    assert make_strategy("fedl2g", method__guide="logits", method__server_lr=100).settings.server_lr == 100


def test_a_run_that_ends_in_the_warm_up_is_refused(run):
    with pytest.raises(hero_flwr.InputError, match=r"Raise stream\.rounds, or lower method\.warmup_rounds"):
        run(method__name="fedl2g", method__warmup_rounds=2, stream__tasks=1)


def test_feature_guides_need_one_width(run):
    with pytest.raises(hero_flwr.InputError, match="needs one feature width"):
        run(method__name="fedl2g", method__warmup_rounds=1, model__name=["mlp", f"{FIXTURES}/htfl.py:own_width"])
