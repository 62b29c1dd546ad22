"""Tiny random checkpoints, written as timm and transformers write theirs."""

import json

import torch
from safetensors.torch import save_file

from hero_flwr.models.hub import quiet_transformers

MEAN, STD = [0.1, 0.2, 0.3], [0.5, 1.0, 2.0]
WORDS = ["good", "fine", "great", "bad", "poor", "awful", "film", "plot", "the", "##s", "!", "好"]
_SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
_TIMM = {
    "resnet": ("test_resnet", {"channels": [8, 8, 8, 8]}),
    "efficientnet": ("test_efficientnet", {}),
    "vit": ("test_vit", {"img_size": 16, "patch_size": 4, "depth": 1, "embed_dim": 16}),
}
_IMAGE = {
    "vit": _SMALL | {"image_size": 16, "patch_size": 4},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "swin": {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4},
    "clip": {"vision_config": _SMALL | {"image_size": 16, "patch_size": 4}, "text_config": _SMALL | {"vocab_size": 20}},
}
_TEXT = {
    "bert": _SMALL | {"max_position_embeddings": 32},
    "roberta": _SMALL | {"max_position_embeddings": 34},
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2},
}


def _with_statistics(network):
    for name, buffer in network.named_buffers():
        if "running" in name:
            buffer.uniform_(*((0.2, 1) if name.endswith("var") else (-0.02, 0.02)))
    for parameter in network.parameters():
        if not parameter.any():  # a residual branch starts at zero
            parameter.data.uniform_(0, 0.3)
    return network


def timm_model(folder, family="resnet", seed=0):
    import timm

    architecture, arguments = _TIMM[family]
    torch.manual_seed(seed)
    network = _with_statistics(timm.create_model(architecture, num_classes=5, **arguments))
    settings = network.pretrained_cfg | {"input_size": [3, 16, 16], "mean": MEAN, "std": STD}
    config = {"architecture": architecture, "num_classes": 5, "model_args": arguments, "pretrained_cfg": settings}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network.eval()


def _saved(folder, family, sizes, seed):
    import transformers

    torch.manual_seed(seed)
    with quiet_transformers():
        network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes))
        _with_statistics(network).save_pretrained(folder)
    return network.eval()


def image_model(folder, family="resnet", seed=0):
    network = _saved(folder, family, _IMAGE[family], seed)
    processor = {"image_processor_type": "ViTImageProcessor", "size": 16, "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return network


def text_model(folder, family="bert", seed=0, words=WORDS):
    """As in RoBERTa itself, its id 0 starts a text and 1 pads."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    specials = ["[CLS]", "[PAD]"] if family == "roberta" else ["[PAD]", "[CLS]"]
    ids = {token: number for number, token in enumerate([*specials, "[SEP]", "[UNK]", *words])}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    marks = [(token, ids[token]) for token in ("[CLS]", "[SEP]")]
    backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=marks)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", model_max_length=32)
    network = _saved(folder, family, _TEXT[family] | {"vocab_size": len(ids), "pad_token_id": ids["[PAD]"]}, seed)
    tokenizer.save_pretrained(folder)
    return network, tokenizer
