import pytest

from hero_flwr.config import ModelSettings
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, assign


def specs(count, **settings):
    assignment = assign(ModelSettings(**settings), count)
    return [assignment.of(client) for client in range(count)]


def test_one_architecture_keeps_its_own_width():
    assert specs(2, name="resnet4") == [ModelSpec("resnet4", None)] * 2


def test_a_list_is_dealt_in_turn_and_pooled_to_512():
    assert specs(3, name=["gru", "lstm"]) == [ModelSpec(name, 512) for name in ("gru", "lstm", "gru")]


def test_a_group_in_a_list_stands_for_its_members():
    names = [spec.name for spec in specs(4, name=["HtFE-img-2", "googlenet"])]
    assert names == ["cnn", "resnet18", "googlenet", "cnn"]


def test_a_single_client_does_not_shift_the_others():
    names = [spec.name for spec in specs(4, name="HtFE-img-2", clients={1: "vit-b16"})]
    assert names == ["cnn", "vit-b16", "cnn", "resnet18"]


def test_a_single_client_of_another_architecture_makes_the_models_mixed():
    assert specs(2, name="cnn", clients={1: "mlp"}) == [ModelSpec("cnn", 512), ModelSpec("mlp", 512)]


def test_the_width_and_the_auxiliary_model_can_be_set():
    assignment = assign(ModelSettings(name="Res34-HtC-img-4", feature_dim=64, auxiliary="resnet4"), 4)
    assert assignment.of(1) == ModelSpec("resnet34-htc1", 64)
    assert assignment.auxiliary == ModelSpec("resnet4", 64)


def test_resolved_settings_have_exact_names_and_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = ModelSettings(name="htfe-IMG-2", clients={0: "mine.py:made", 2: "CNN"}, weights={1: "one.pt"})
    assignment = assign(given, 3)
    assert assignment.settings.name == "HtFE-img-2"
    assert [assignment.of(client) for client in range(3)] == [
        ModelSpec(f"{tmp_path / 'mine.py'}:made", 512),
        ModelSpec("resnet18", 512, str(tmp_path / "one.pt")),
        ModelSpec("cnn", 512),
    ]
    assert assign(assignment.settings, 3) == assignment


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "mobilenetv2"}, "Did you mean mobilenet-v2"),
        ({"name": []}, "empty list"),
        ({"clients": {3: "cnn"}}, "model.clients.3 names no client"),
        ({"weights": {-1: "one.pt"}}, "model.weights.-1 names no client"),
        ({"clients": {0: "HtFE-txt-2"}}, "is a group. Name one architecture, such as fasttext"),
        ({"auxiliary": "HtFE-img-2"}, "model.auxiliary=HtFE-img-2 is a group"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        assign(ModelSettings(**settings), 3)
