"""FedKTL's formulas, its two halves, and its traffic."""

import math
import shutil

import numpy as np
import pytest
import torch
from support import FIXTURES, ROOT, client_states, fit, linear_model, make_client, make_strategy, rows, same_state
from torch import nn

import hero_flwr
from hero_flwr import lookup, seeds, trees
from hero_flwr.carriers import Arrays, CarrierError, Prototypes, Reply, Weights
from hero_flwr.config import DatasetSettings
from hero_flwr.methods.fedktl.etf import angular_margin_loss, simplex_frame
from hero_flwr.methods.fedktl.image_generators import fit_images
from hero_flwr.methods.fedktl.mmd import squared_mmd
from hero_flwr.models import Model
from hero_flwr.training.losses import Columns

DIGITS = f"{ROOT}/tests/methods/contract/fedktl_generator.py:PrincipalDigits"
PARTS = FIXTURES / "fedktl_parts.py"
FEDKTL = {"method.name": "fedktl", "method.generator": DIGITS, "method.server_epochs": 3}
CPU = torch.device("cpu")


def server(generator=DIGITS, **keys):
    torch.manual_seed(0)
    keys = {"method__generator": generator, "method__server_epochs": 5} | keys
    return make_strategy("fedktl", classes=3, width=4, shape=(1, 4, 4), **keys)


def upload(client, classes, seed):
    values = nn.functional.normalize(torch.tensor(seeds.generator(seed).standard_normal((len(classes), 3))))
    return Reply(client, 1, {"prototypes": rows(Prototypes, classes, values.numpy())})


def extractor_after(carriers, **keys):
    torch.manual_seed(0)
    model = Model(nn.Sequential(nn.Flatten(), nn.Linear(16, 4)), nn.Linear(4, 3), 4, 4)
    fit(make_client("fedktl", torch.rand(6, 1, 4, 4), [0, 1] * 3, classes=3, model=model, **keys), carriers)
    return dict(model.extractor.state_dict())


@pytest.mark.parametrize("classes", [2, 3, 100])
def test_the_frame_is_a_simplex(classes):
    frame = simplex_frame(classes, seeds.generator(0))
    assert frame.T @ frame == pytest.approx(np.where(np.eye(classes), 1, -1 / (classes - 1)), abs=1e-5)


def test_the_margin_loss_of_an_embedding_orthogonal_to_both_classes():
    loss = angular_margin_loss(torch.zeros(1, 2), torch.tensor([0]), Columns([0, 1], 2, CPU), 64, 0.5)
    assert float(loss) == pytest.approx(30.6832, abs=1e-4)


def test_the_gradient_is_finite_on_a_class_direction_and_skips_unseen_classes():
    cosines = torch.tensor([[1.0, -1.0, 0.9], [1.0, -1.0, 0.9]], requires_grad=True)
    angular_margin_loss(cosines, torch.tensor([0, 1]), Columns([0, 1], 3, CPU), 64, 0.5).backward()
    assert cosines.grad.isfinite().all()
    assert cosines.grad[:, :2].any()
    assert not cosines.grad[:, 2].any()


def test_the_discrepancy_on_paper():
    points = torch.arange(12.0).view(4, 3)
    assert float(squared_mmd(points, points)) == pytest.approx(0, abs=1e-6)
    assert float(squared_mmd(torch.zeros(1, 2), torch.tensor([[4.0, 2.0]]))) == pytest.approx(3.386884, abs=1e-5)


def test_only_median_widths_attract_at_the_distances_of_diffusion_latents():
    point, far = torch.zeros(1, 16_384, requires_grad=True), torch.ones(1, 16_384)
    assert not torch.autograd.grad(squared_mmd(point, far), point)[0].any()
    scaled = squared_mmd(point, far, by_median=True)
    assert scaled.item() == pytest.approx(8 - 2 * sum(math.exp(-20 / width) for width in (10, 15, 20, 50)))
    assert (torch.autograd.grad(scaled, point)[0] < 0).all()


def test_images_are_cropped_at_the_centre_and_take_the_clients_channels():
    wide = torch.zeros(1, 3, 2, 6)
    wide[:, 0, :, 2:4] = 1
    assert fit_images(wide, (1, 2, 2)).numpy() == pytest.approx(np.full((1, 1, 2, 2), 0.299))
    assert fit_images(torch.full((1, 1, 2, 2), 0.5), (3, 4, 6)).numpy() == pytest.approx(np.full((1, 3, 4, 6), 0.5))


def test_centroids_are_class_means_and_images_are_their_decodings():
    strategy, first, second = server(), upload(0, [0, 2], 1), upload(1, [2], 2)
    assert strategy.configure(0).keys() == {"etf"}
    strategy.aggregate([first, second])
    prototypes = np.concatenate([first["prototypes"].rows, second["prototypes"].rows])
    mapped = strategy.restored_mapper().eval()(torch.tensor(prototypes)).detach()
    centroids, sent = torch.stack([mapped[0], mapped[1:].mean(0)]), strategy.configure(0)
    assert strategy.centroids.classes.tolist() == [0, 2]
    assert sent["latents"]["latents"] == pytest.approx(centroids.numpy(), abs=1e-6)
    decoded = fit_images(lookup.load(DIGITS)(CPU).decode(centroids), (1, 4, 4))
    assert sent["images"]["images"] == pytest.approx(decoded.numpy(), abs=1e-5)


def test_alignment_draws_the_mapped_prototypes_towards_valid_latents():
    replies = [upload(client, [0, 1, 2], client) for client in range(10)]
    prototypes = torch.tensor(np.concatenate([reply["prototypes"].rows for reply in replies]))
    for kernel in ("fixed", "median"):
        strategy = server(f"{PARTS}:OffCentre", method__server_epochs=100, method__kernel=kernel, method__lam=0.01)
        strategy.aggregate(replies)
        assert strategy.restored_mapper()(prototypes).mean().item() == pytest.approx(2, abs=0.5)


def test_an_absent_class_keeps_its_pair_and_a_lone_upload_changes_nothing():
    strategy = server(method__server_batch_size=2)
    strategy.aggregate([upload(0, [1], 0)])
    assert strategy.configure(0).keys() == {"etf"}
    strategy.aggregate([upload(0, [0, 1, 2], 1)])  # its last batch is of one
    before, saved = strategy.configure(0), trees.dumps(strategy.state_dict())
    strategy.aggregate([upload(0, [1], 2)])
    assert trees.dumps(strategy.state_dict()) == saved
    strategy.aggregate([upload(0, [0, 2], 3)])
    for name in ("images", "latents"):
        kept = [
            np.array_equal(*pair) for pair in zip(before[name][name], strategy.configure(0)[name][name], strict=True)
        ]
        assert kept == [False, True, False]
    assert same_state(before["projection"], strategy.configure(1)["projection"])
    assert strategy.state_dict().keys() == {"etf", "mapper", "centroids", "images"}


def test_prototypes_of_another_width_are_refused():
    with pytest.raises(CarrierError):
        rows(Prototypes, [0], [[1, 0]]).check_like(server().expected("train")["prototypes"])


def test_the_generator_and_other_clients_reach_an_extractor_only_through_mu():
    downloads = []
    for generator, seed in ((DIGITS, 2), (DIGITS, 3), (f"{PARTS}:OffCentre", 2)):
        strategy = server(generator)
        strategy.aggregate([upload(0, [0, 1], 1), upload(1, [1, 2], seed)])
        downloads.append(strategy.configure(0))
    base, *others = downloads
    assert same_state(extractor_after(base), extractor_after(base))
    for other in others:
        assert not same_state(extractor_after(base), extractor_after(other))
        assert same_state(extractor_after(base, method__mu=0), extractor_after(other, method__mu=0))


def test_the_transfer_term_on_paper():
    """Samples span [−1, 3], so the image (0, 1) becomes (−1, 3), which is (−2, 2) from its latent."""
    projection = nn.Linear(2, 2)
    projection.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    carriers = {
        "etf": Arrays.of(directions=simplex_frame(2, seeds.generator(0))),
        "projection": Weights.of(projection),
        "images": Arrays.of(images=torch.tensor([[[[0.0, 1.0]]]])),
        "latents": Arrays.of(latents=torch.ones(1, 2)),
    }
    client = make_client("fedktl", [[[[-1, 3]]]], [0], model=linear_model(), train__epochs=1)
    fit(client, carriers)
    assert client.metrics["loss"] == pytest.approx(30.6832 + 50 * 4, abs=1e-3)


def test_the_upload_is_the_unit_mean_of_unit_embeddings_and_prediction_has_no_margin():
    model, etf = Model(nn.Identity(), nn.Linear(3, 3), 3, 3), server().configure(0)
    model.head.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    client = make_client("fedktl", [[5, 0, 0], [0, 1, 0], [0, 0, -2]], [0, 0, 2], classes=3, model=model, train__lr=0)
    sent = fit(client, etf)["prototypes"]
    assert sent.classes.tolist() == [0, 2]
    assert sent.rows == pytest.approx(np.array([[0.5**0.5, 0.5**0.5, 0], [0, 0, -1]]))
    scores = client.predictor(etf)(7 * torch.tensor(etf["etf"]["directions"].T))
    assert scores.detach().numpy() == pytest.approx(np.where(np.eye(3), 1, -0.5), abs=1e-6)


def test_payloads_are_those_of_table_5(run):
    """20 clients, 100 classes, 3×32×32 images and H = 512. No payload but the projection depends on K."""
    keys = {"dataset.name": f"{PARTS}:CIFAR_SHAPED", "method.generator": f"{PARTS}:Wide", "stream.clients": 20}
    result = run(
        **FEDKTL | keys, stream__tasks=1, stream__rounds=3, model__feature_dim=8, model__name=f"{PARTS}:pooled"
    )
    stream = hero_flwr.streams.load(result.folder / "stream")
    labels = hero_flwr.datasets.load(stream.dataset).y
    held = sum(len(set(labels[stream.shards["train"].of(client, 0)])) for client in range(20))
    traffic = result.traffic.query("payload_bytes > 0")
    totals = traffic.groupby(["round", "direction", "carrier"])["payload_bytes"].sum()
    assert set(traffic["phase"]) == {"train"}
    assert totals[1, "down"].to_dict() == {"etf": 20 * 4 * 100 * 100}
    assert totals[2, "down", "projection"] == 20 * 4 * (8 + 1) * 512
    assert totals[3, "down"].to_dict() == {"images": 20 * 4 * 100 * 3072, "latents": 20 * 4 * 100 * 512}
    assert totals[3, "down"].sum() == 28_672_000 == pytest.approx(27.35 * 2**20, rel=0.005)
    assert totals[3, "up"].to_dict() == {"prototypes": 400 * held, "prototypes.ids": 8 * held}
    frames = [state["cached/etf"] for state in client_states(result.folder).values()]
    assert all(same_state(frames[0], frame) for frame in frames)


def test_a_continual_run_exports_without_its_generator(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(lookup.source_file(DIGITS), "mine.py")
    keys = {"method.generator": "mine.py:PrincipalDigits", "stream.clients": 2, "stream.rho": 1.0, "train.replay": 40}
    result = run(**FEDKTL | keys)
    assert f"generator: {tmp_path}/mine.py:PrincipalDigits" in (result.folder / "config.yaml").read_text()
    (tmp_path / "mine.py").unlink()
    program = torch.export.load(hero_flwr.export(result.folder, "models") / "client-0.pt2").module()
    digits, stream = hero_flwr.datasets.load(DatasetSettings()), hero_flwr.streams.load(result.folder / "stream")
    for row in result.scores.query("client == 0 and stage == 1").itertuples():
        index = stream.shards["test"].of(0, row.task)
        guesses = program(torch.tensor(digits.x[index])).argmax(1).numpy()
        assert 100 * (guesses == digits.y[index]).mean() == pytest.approx(row.score)
    assert result.afa > 30


def test_a_resumed_run_refuses_a_generator_of_another_width():
    strategy, other = server(), server(f"{PARTS}:Wide")
    strategy.aggregate([upload(0, [0, 1], 1)])
    other.load_state_dict(strategy.state_dict())
    with pytest.raises(hero_flwr.InputError, match="latents of 512 values, and had 12"):
        other.configure(0)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("Absent", "defines no Absent"),
        ("pooled", "Return an object with a positive latent_dim"),
        ("CIFAR_SHAPED", "Calling it with a device gave TypeError"),
        ("Unscaled", r"outside \[0, 1\]"),
        ("Flat", r"decode gave \[2, 3\]"),
        ("Misdeclared", r"shape \[2, 5\]"),
    ],
)
def test_a_faulty_factory_is_refused_before_the_run_has_a_folder(run, tmp_path, factory, message):
    with pytest.raises(hero_flwr.InputError, match=f"method.generator=.*{message}"):
        run(method__name="fedktl", method__generator=f"{PARTS}:{factory}")
    assert not (tmp_path / "run").exists()
