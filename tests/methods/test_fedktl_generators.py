"""FedKTL's generators in the diffusers format, from folders that the tests write."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import hero_flwr
from hero_flwr import seeds
from hero_flwr.config import DatasetSettings
from hero_flwr.engine.experiment import resolve_method
from hero_flwr.methods import method_for
from hero_flwr.methods.fedktl.diffusers_generators import Denoising
from hero_flwr.methods.fedktl.image_generators import load_generator, render, sample_latents

diffusers = pytest.importorskip("diffusers")
transformers = pytest.importorskip("transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")

CPU = torch.device("cpu")
WEIGHTS = "diffusion_pytorch_model.safetensors"
SMALL = {"layers_per_block": 1, "norm_num_groups": 4, "sample_size": 8}


def load(name, prompt="a cat"):
    return load_generator(str(name), None, Denoising(2, prompt, 7.5), CPU)


def draw(generator, count=3):
    return render(generator, sample_latents(generator, count, seeds.generator(0), CPU), (1, 8, 8), 16)


def autoencoder(channels):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    sizes = {"in_channels": channels, "out_channels": channels, "latent_channels": 1, "block_out_channels": [8, 8]}
    return diffusers.AutoencoderKL(**blocks, **sizes, **SMALL, scaling_factor=1.0, mid_block_add_attention=False)


@pytest.fixture(scope="module")
def digits():
    data = hero_flwr.datasets.load(DatasetSettings())
    return torch.tensor(data.x[: data.train])


@pytest.fixture(scope="module")
def trained(digits, tmp_path_factory):
    """A variational autoencoder of the training digits."""
    torch.manual_seed(0)
    vae, folder = autoencoder(1), tmp_path_factory.mktemp("vae")
    optimizer = torch.optim.Adam(vae.parameters(), 0.005)
    for index in torch.randint(len(digits), (120, 16)):
        images = 2 * digits[index] - 1
        posterior = vae.encode(images).latent_dist
        error = (vae.decode(posterior.sample()).sample - images).square().sum((1, 2, 3))
        optimizer.zero_grad()
        (error + 0.1 * posterior.kl()).mean().backward()
        optimizer.step()
    vae.save_pretrained(folder)
    return folder


def test_a_trained_autoencoder_draws_images_like_its_data(trained, digits):
    generator = load(trained)
    images = draw(generator, 64)
    assert generator.latent_dim == 16
    assert torch.stack([images.mean(0).flatten(), digits.mean(0).flatten()]).corrcoef()[0, 1] > 0.9
    assert images.std(0).mean() > 0.05


def test_fedktl_learns_digits_with_a_generator_in_a_relative_folder(trained, run, monkeypatch):
    monkeypatch.chdir(trained.parent)
    keys = {"method.generator": trained.name, "method.server_epochs": 5, "stream.tasks": 1, "stream.rounds": 5}
    result = run(method__name="fedktl", stream__clients=2, stream__alpha=100, **keys)
    assert result.accuracy > 70
    assert f"generator: {trained}" in (result.folder / "config.yaml").read_text()
    assert set(result.traffic.query("carrier == 'latents'")["payload_bytes"]) == {4 * 10 * 16}


def test_pixel_diffusion_equals_the_stock_pipeline_on_noise_of_full_strength(tmp_path, monkeypatch):
    """Random weights, in both of the layouts that the hub has."""
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    unet = diffusers.UNet2DModel(**blocks, **SMALL)
    pipeline = diffusers.DDIMPipeline(unet, diffusers.DDIMScheduler(timestep_spacing="trailing"))
    pipeline.save_pretrained(tmp_path)
    noise = torch.randn(2, 3, 8, 8).sign()
    monkeypatch.setattr(sys.modules[type(pipeline).__module__], "randn_tensor", lambda *_, **__: noise)
    expected = pipeline(2, num_inference_steps=2, use_clipped_model_output=True, output_type="np").images
    weak = noise.flatten(1) / 4
    assert load(tmp_path).decode(weak).permute(0, 2, 3, 1).numpy() == pytest.approx(expected, abs=1e-4)
    for part in ("unet", "scheduler"):
        shutil.copytree(tmp_path / part, tmp_path, dirs_exist_ok=True)
        shutil.rmtree(tmp_path / part)
    assert load(tmp_path).decode(weak).permute(0, 2, 3, 1).numpy() == pytest.approx(expected, abs=1e-4)


def test_stable_diffusion_follows_its_latent_and_prompt_and_runs_no_code_of_its_own(tmp_path):
    """Random weights."""
    torch.manual_seed(0)
    words = ["<|startoftext|>", "<|endoftext|>", "a</w>", "b</w>"]
    (tmp_path / "vocab.json").write_text(json.dumps({word: number for number, word in enumerate(words)}))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(tmp_path, model_max_length=4)
    text = transformers.CLIPTextConfig(
        vocab_size=4, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1,
        bos_token_id=0, eos_token_id=1,
    )  # fmt: skip
    unet = diffusers.UNet2DConditionModel(
        in_channels=1, out_channels=1, down_block_types=["CrossAttnDownBlock2D"], block_out_channels=[8],
        up_block_types=["CrossAttnUpBlock2D"], cross_attention_dim=8, attention_head_dim=2, **SMALL,
    )  # fmt: skip
    scheduler, folder = diffusers.PNDMScheduler(steps_offset=1), tmp_path / "pipeline"
    parts = (autoencoder(3), transformers.CLIPTextModel(text), tokenizer, unet, scheduler, None, None)
    diffusers.StableDiffusionPipeline(*parts, requires_safety_checker=False).save_pretrained(folder)

    generator = load(folder, "a")
    images = draw(generator)
    assert generator.latent_dim == 64
    assert torch.equal(images, draw(generator))
    assert not torch.equal(images[0], images[1])
    assert not torch.equal(images, draw(load(folder, "b")))
    (folder / "unet" / "custom.py").write_text("")
    with pytest.raises(hero_flwr.InputError, match="brings its own code"):
        load(folder)


def as_pickle(folder):
    torch.save(load_file(folder / WEIGHTS), folder / "diffusion_pytorch_model.bin")
    (folder / WEIGHTS).unlink()


def without_a_tensor(folder):
    save_file(
        {k: v.clone() for k, v in load_file(folder / WEIGHTS).items() if k != "quant_conv.bias"}, folder / WEIGHTS
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: (folder / "config.json").unlink(), "no model_index.json or config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json cannot be read"),
        (lambda folder: (folder / "config.json").write_text('{"_class_name": "VQModel"}'), "It is a VQModel"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut short"), "do not load"),
        (as_pickle, "pickles are never read"),
        (without_a_tensor, "lack quant_conv.bias"),
    ],
)
def test_a_bad_folder_is_refused_before_the_run_has_one(trained, run, tmp_path, spoil, message):
    spoil(shutil.copytree(trained, tmp_path / "model"))
    with pytest.raises(hero_flwr.InputError, match=f"method.generator=.*{message}"):
        run(method__name="fedktl", method__generator=tmp_path / "model")
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_names_the_fix(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    with pytest.raises(hero_flwr.InputError, match=r"pip install 'hero-flwr\[pretrained\]'"):
        run(method__name="fedktl")


def test_a_hub_id_is_fetched_at_its_revision_without_pickles_or_code(trained, monkeypatch):
    calls = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **options: calls.append(options) or trained)
    assert load_generator("someone/model", "v1", Denoising(1, "", 0), CPU).latent_dim == 16
    assert {(call["revision"], call["local_files_only"]) for call in calls} == {("v1", True)}
    wanted = ["model_index.json", "tokenizer/merges.txt", f"unet/{WEIGHTS}", "text_encoder/model.safetensors"]
    others = ["pipeline.py", "unet/diffusion_pytorch_model.bin", "all.safetensors", "vae/model.fp16.safetensors"]
    chosen = huggingface_hub.utils.filter_repo_objects(wanted + others, allow_patterns=calls[-1]["allow_patterns"])
    assert list(chosen) == wanted


def test_an_unreachable_hub_names_the_fix(run, monkeypatch):
    def unreachable(name, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(hero_flwr.InputError, match="HERO_OFFLINE is set"):
        run(method__name="fedktl")
    monkeypatch.delenv("HERO_OFFLINE")
    with pytest.raises(hero_flwr.InputError, match=r"huggingface.co \(no route\).*name its folder"):
        run(method__name="fedktl")


def test_the_default_generator_is_refused_on_the_data_that_it_was_trained_on():
    method, config = method_for("fedktl"), resolve_method({"method.name": "fedktl", "dataset.name": "cifar10"})
    with pytest.raises(hero_flwr.InputError, match="trained on CIFAR-10"):
        method.check(config, method.settings())
