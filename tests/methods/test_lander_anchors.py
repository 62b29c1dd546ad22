"""LANDER's anchors for a user's own classes: from a file, or from their names through a text encoder."""

import json

import numpy as np
import pytest
import torch
from inverting import small
from support import outcome

import hero_flwr
from hero_flwr import InputError, files
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.methods.lander import anchor_files
from hero_flwr.methods.lander.anchors import load_anchors

NAMES = ["Café au lait", "mole, benign", "scar/keloid", "skin_tag"]
ROWS = np.array([[0.5, -1], [1.25, 0], [0, 2], [-3, 0.001]], np.float32)
CLEAN = 'Café au lait,0.5,-1\n"mole, benign",1.25,0\nscar/keloid,0,2\nskin_tag,-3,1e-3\n'
WORDS = "<s> <unk> a photo of Café au lait mole , benign scar / keloid skin tag </s>".split()  # noqa: SIM905


def from_file(path, names=NAMES):
    return load_anchors(names, str(path), True, None, "{}")


def from_encoder(folder, names=NAMES, prompt="a photo of a {}"):
    return load_anchors(names, str(folder), False, None, prompt)


@pytest.fixture
def clinic(tmp_path):
    """The settings of a run on four classes of the user's own colour images."""
    x = np.random.default_rng(0).integers(0, 256, (48, 10, 12, 3), np.uint8)
    np.savez(tmp_path / "clinic.npz", x=x, y=np.resize(NAMES, 48))
    data = {"dataset.name": "npz", "dataset.path": str(tmp_path / "clinic.npz"), "stream.clients": 2}
    return small("lander", method__name="lander", **data)


def save_encoder(folder, kind):
    """A tiny model with random weights, in the layout of a real one."""
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ends = [("<s>", 0), ("</s>", len(WORDS) - 1)]
    core.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_max_length=32).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = sizes | {"vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": len(WORDS) - 1}
    torch.manual_seed(0)
    if kind == "bert":
        model = transformers.BertModel(transformers.BertConfig(**text))
    elif kind == "clip-text":
        model = transformers.CLIPTextModelWithProjection(transformers.CLIPTextConfig(projection_dim=5, **text))
    else:
        vision = sizes | {"image_size": 4, "patch_size": 2}
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=6)
        )
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        ("My anchors\n\nclass,0,1\nwart,1,1\n" + CLEAN.upper()).replace("\n", ",,\r\n").encode("utf-8-sig"),
        "skin_tag;-3;0,001\nCafé au lait;0,5;-1\nmole, benign;1,25;0\nscar/keloid;0;2".encode("cp1252"),
        "\tCafé au lait\t.５\t−1\n\tmole, benign\t1.25\t0\n\tscar/keloid\t0\t2\n\tskin_tag\t-3\t.001".encode("utf-16"),
    ],
    ids=["clean", "titled", "european", "tabs"],
)
def test_a_table_is_read_by_class_name(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert np.array_equal(from_file(tmp_path / "a.csv"), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no vector for Café au lait"),
        (CLEAN.replace("skin_tag", "wart"), "no vector for skin_tag; it names .* wart"),
        (CLEAN + "skin_tag,1,1", "two vectors for skin_tag, in row 4 and row 5"),
        (CLEAN.replace("0,2", "0"), "1 numbers in row 3, and 2 in row 1"),
        (CLEAN.replace("0,2", "x,2"), "'x' in row 3"),
        (CLEAN.replace("0,2", "nan,2"), "scar/keloid has NaN"),
        (CLEAN.replace("0,2", "0.5,-1"), "Café au lait and scar/keloid the same vector"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"method\.anchors=.*a\.csv cannot be used\. .*{message}"):
        from_file(tmp_path / "a.csv")


def test_an_npz_is_read_by_class_name_and_never_unpickled(tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    np.savez(path, **dict(zip(NAMES[::-1], ROWS[::-1], strict=True)), note="mine")
    assert np.array_equal(from_file(path), ROWS)
    np.savez(path, **{name: np.array([{}], object) for name in NAMES})
    with pytest.raises(InputError, match=r"not an \.npz file of plain arrays"):
        from_file(path)
    monkeypatch.setattr(anchor_files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        from_file(path)


def test_a_missing_source_is_refused_before_a_folder_is_made(run, clinic, tmp_path):
    with pytest.raises(InputError, match="There is no such file"):
        run(**clinic | {"method.anchors": str(tmp_path / "absent.csv")})
    with pytest.raises(InputError, match=r"must have \{\} where"):
        run(**clinic | {"method.prompt": "a photo"})
    assert not (tmp_path / "run").exists()


def test_a_resumed_run_keeps_the_anchors_that_it_began_with(run, clinic, tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text(CLEAN)
    keys = clinic | {"method.anchors": str(path)}
    whole = run("whole", **keys)
    with monkeypatch.context() as patch, pytest.raises(hero_flwr.errors.RunError):
        patch.setattr("hero_flwr.strategies.lander.Lander.end_stage", lambda self: 1 / 0)
        run("broken", **keys)
    path.write_text(CLEAN.replace("\n", ",7\n"))
    with pytest.warns(UserWarning, match="keeps the anchors"):
        assert outcome(run("broken", **keys).folder) == outcome(whole.folder)
    with pytest.raises(InputError, match=r"\(method\.anchors\) has changed"):
        run("whole", **keys)
    assert np.array_equal(read_checkpoint(whole.folder)["strategy"]["anchors"], ROWS)
    assert files.read(whole.folder / "method.yaml")["hyperparameters"]["method.anchors"]["value"] == str(path)


def test_four_classes_of_ones_own_get_anchors_from_their_names(run, clinic, tmp_path):
    save_encoder(tmp_path / "clip", "clip")
    result = run(**clinic | {"method.anchors": str(tmp_path / "clip")})
    state = read_checkpoint(result.folder)["strategy"]
    assert np.array_equal(state["anchors"], from_encoder(tmp_path / "clip"))
    assert state["projection"]["weight"].shape == (6, 64)
    recorded = files.read(result.folder / "method.yaml")["hyperparameters"]
    assert recorded["method.anchors"]["value"] == str(tmp_path / "clip")
    assert recorded["method.prompt"]["value"] == "a photo of a {}"


@pytest.mark.parametrize(("kind", "width"), [("clip", 6), ("clip-text", 5), ("bert", 8)])
def test_the_width_is_the_encoders_and_a_row_depends_on_its_name_alone(tmp_path, kind, width):
    save_encoder(tmp_path, kind)
    rows = from_encoder(tmp_path)
    assert rows.shape == (4, width)
    assert np.array_equal(from_encoder(tmp_path, ["skin tag", NAMES[0]]), rows[[3, 0]])
    assert not np.allclose(from_encoder(tmp_path, prompt="{}"), rows)
    assert not np.allclose(np.linalg.norm(rows, axis=1), 1)


def test_weights_in_torchs_older_format_are_read(tmp_path):
    model = save_encoder(tmp_path, "clip")
    rows = from_encoder(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert np.allclose(from_encoder(tmp_path), rows, atol=1e-5)


def test_a_bad_encoder_is_refused_with_its_cause(tmp_path):
    save_encoder(tmp_path / "bert", "bert")
    with pytest.raises(InputError, match=r"no config\.json"):
        from_encoder(tmp_path)
    with pytest.raises(InputError, match="not cached, and HERO_OFFLINE is set"):
        from_encoder("nobody/nothing")
    with pytest.raises(InputError, match="wart and boil the same vector"):
        from_encoder(tmp_path / "bert", ["wart", "boil"])
    file = tmp_path / "bert" / "config.json"
    config = json.loads(file.read_text())
    file.write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match=r"weights lack encoder\.layer\.1"):
        from_encoder(tmp_path / "bert")
    file.write_text(json.dumps(config | {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}))
    (file.parent / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="needs no code of its own"):
        from_encoder(tmp_path / "bert")
    assert not (tmp_path / "ran").exists()
