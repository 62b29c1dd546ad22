"""HtFLlib's model groups, with members in the order in which clients get them."""

from collections.abc import Sequence

from hero_flwr.models.base import Group


def _resnets(*depths: int) -> list[str]:
    return [f"resnet{depth}" for depth in depths]


def _transformers(*shapes: tuple[int, int]) -> list[str]:
    return [f"transformer{layers}-h{heads}" for layers, heads in shapes]


def _with_heads(backbones: Sequence[str]) -> list[str]:
    """Member i gets HtC head i mod 4."""
    return [f"{name}-htc{i % 4}" if i % 4 else name for i, name in enumerate(backbones)]


_IMAGES = ["cnn", "googlenet", "mobilenet-v2", *_resnets(18, 34, 50, 101, 152)]
_SENSORS = [f"harcnn{name}" for name in ("2-s1", "2-s2", "2-s3", "1-s1", "1-s2", "1-s3", "3-s1", "3-s2")]
_MLPS = ["mlp-100", "mlp-500-100", "mlp-1000-500-100", "mlp-1000-500-200-100"]
_SIZES = (1, 2, 4, 8, 16)

GROUPS = [
    Group("HtFE-img-2", ["cnn", "resnet18"], "The CNN and ResNet-18"),
    Group("HtFE-img-3", _resnets(10, 18, 34), "ResNet-10, 18 and 34"),
    Group("HtFE-img-4", _IMAGES[:4], "The CNN, GoogLeNet, MobileNetV2 and ResNet-18"),
    Group("HtFE-img-5", _IMAGES[1:6], "GoogLeNet, MobileNetV2 and ResNet-18 to 50"),
    Group("HtFE-img-8", _IMAGES, "The CNN, GoogLeNet, MobileNetV2 and ResNet-18 to 152"),
    Group("HtFE-img-9", _resnets(4, 6, 8, 10, 18, 34, 50, 101, 152), "ResNet-4 to 152"),
    Group("Res34-HtC-img-4", _with_heads(["resnet34"] * 4), "ResNet-34 with four heads", auxiliary="cnn"),
    Group("HtFE-img-8-HtC-img-4", _with_heads(_IMAGES), "HtFE-img-8 with four heads in turn"),
    Group("HtM-img-10", [*_IMAGES, "vit-b16", "vit-b32"], "HtFE-img-8 and two ViTs"),
    Group("HtFE-txt-2", ["fasttext", "logreg"], "fastText and logistic regression"),
    Group("HtFE-txt-4", ["fasttext", "logreg", "lstm", "bilstm"], "HtFE-txt-2, the LSTM and the BiLSTM"),
    Group("HtFE-txt-5-1", _transformers(*((n, 8) for n in _SIZES)), "Transformers of 1 to 16 layers"),
    Group("HtFE-txt-5-2", _transformers(*((4, n) for n in _SIZES)), "Transformers of 1 to 16 heads"),
    Group("HtFE-txt-5-3", _transformers(*((n, n) for n in _SIZES)), "Transformers of 1 to 16 layers and heads"),
    Group(
        "HtFE-txt-6",
        ["fasttext", "lstm", "bilstm", "transformer2-h8", "logreg", "gru"],
        "One text model of each kind",
    ),
    Group("HtFE-sen-2", _SENSORS[:2], "HARCNNs of depth 2 with strides 1 and 2"),
    Group("HtFE-sen-3", _SENSORS[:3], "HARCNNs of depth 2 with strides 1 to 3"),
    Group("HtFE-sen-5", [*_SENSORS[:3], "harcnn1-s1", "harcnn3-s1"], "HtFE-sen-3 and depths 1 and 3"),
    Group("HtFE-sen-8", _SENSORS, "HARCNNs of depths and strides 1 to 3"),
    Group("MLPs", _MLPS, "MLPs of one to four layers"),
    Group("MLP_1layer", ["mlp-200-100", "mlp-500-100"], "Two-layer MLPs of two widths"),
    Group("MLP_layers", _MLPS[1:], "MLPs of two to four layers"),
]
