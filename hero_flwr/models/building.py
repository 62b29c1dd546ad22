"""From a `ModelSpec` to a model with seeded initial weights."""

import copy
import inspect
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, get_args

import torch
from torch import nn

from hero_flwr import lookup, seeds
from hero_flwr.datasets import Inputs
from hero_flwr.datasets.base import Modality
from hero_flwr.errors import HeroWarning, InputError
from hero_flwr.models import classifiers, frozen, pretrained, state
from hero_flwr.models.assignment import ModelSpec, architectures
from hero_flwr.models.base import Architecture, Model
from hero_flwr.models.copying import copier
from hero_flwr.models.feature_cache import FeatureCache
from hero_flwr.models.fixed_extractors import is_frozen
from hero_flwr.models.given import GivenModel
from hero_flwr.models.graph_inputs import example
from hero_flwr.models.hugging_face import prepare_for_text
from hero_flwr.models.last_layers import LastLayer, last_layer
from hero_flwr.models.outputs import adapt
from hero_flwr.models.weight_files import load_weights

Kind = Literal["plain", "extractor", "module"]
"""What an architecture makes: an extractor that is used as it is, as ours and those of form 1 are; a user's extractor;
or a user's module that may be a whole classifier."""


def build(spec: ModelSpec, inputs: Inputs, seed: int, role: str = "model") -> Model:
    """A new model. The same architecture, seed and role give the same weights on every machine.

    Building draws nothing from torch's global generator.
    """
    vit = frozen.FrozenViTSpec.read(spec.name)  # its folder differs between machines, so that seeds nothing
    named = pretrained.PretrainedSpec.read(spec.name, spec.finetuning)
    purpose = frozen.ANY if vit else pretrained.SEED_NAME if named else lookup.portable(spec.name)
    origin, choice = seeds.derive(seed, "init", role, purpose), vit or named
    architecture, kind = (choice.architecture, "plain") if choice else _architecture(spec.name)
    is_ours = kind == "plain"
    if spec.form == 1 and not isinstance(architecture.extractor, GivenModel):
        kind = "plain"
    model = _maker(architecture, kind, spec.feature_dim, inputs, origin)()
    model.form = spec.form
    if spec.weights:
        load_weights(model, spec.weights)
    if named and not spec.send_frozen:
        state.leave_out_frozen(model)
    if not is_ours:
        state.note_infinite_buffers(model)
        if spec.form > 1 and not spec.send_frozen:
            state.leave_out_frozen(model)
            model.form_matters |= bool(state.frozen_parameters(model))
    if spec.form > 1 and not inputs.is_graph and is_frozen(model.extractor):
        model.feature_cache = FeatureCache(model.extractor, "" if is_ours else spec.name, inputs)
    return model


def _architecture(name: str) -> tuple[Architecture, Kind]:
    if not lookup.is_reference(name):
        return lookup.find("model.name", name, architectures()), "plain"
    found = lookup.load(name)
    if isinstance(found, Architecture):
        return found, "plain" if architectures().get(found.name) is found else "extractor"
    if not callable(found) or isinstance(found, nn.Module):
        raise InputError(f"{name} is a {type(found).__name__}. Name a function or class that takes `inputs`.")
    return Architecture(lookup.portable(name), found, modalities=get_args(Modality)), "module"


@lru_cache(maxsize=16)
def _maker(architecture: Architecture, kind: Kind, width: int | None, inputs: Inputs, seed: int) -> Callable[[], Model]:
    """A user's model may hold anything and use its weights in any way, so it takes none of the fast paths."""
    template = _template(architecture, kind, width, inputs, seed)
    if architectures().get(architecture.name) is not architecture or inputs.modality not in ("image", "sensor"):
        return lambda: copy.deepcopy(template)
    if inputs.modality == "image":
        _note_map_sizes(template, inputs)
    return copier(template)


@torch.no_grad()
def _note_map_sizes(model: Model, inputs: Inputs) -> None:
    """Give each convolution the size of its input, for `training.fast_layers`."""

    def note(layer: nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        vars(layer)["map_size"] = tuple(arguments[0].shape[2:])

    layers = [layer for layer in model.modules() if type(layer) is nn.Conv2d and layer.dilation == (1, 1)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    if hooks:
        model.eval()(torch.ones(1, *inputs.shape))
    model.train()
    for hook in hooks:
        hook.remove()


def _template(architecture: Architecture, kind: Kind, width: int | None, inputs: Inputs, seed: int) -> Model:
    if inputs.modality not in architecture.modalities:
        fitting = [name for name, other in architectures().items() if inputs.modality in other.modalities]
        raise InputError(
            f"The model {architecture.name} does not take {inputs.modality} data. "
            f"Set model.name to one that does: {', '.join(fitting)}."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        try:
            return _assemble(architecture, kind, width, inputs)
        except InputError:
            raise
        except Exception as error:  # the user's own code, or an input too small for the layers
            raise InputError(
                f"The model {architecture.name} cannot take samples of shape {inputs.shape}: "
                f"{type(error).__name__}: {error}. Correct it, or set another model.name."
            ) from None


def _assemble(architecture: Architecture, kind: Kind, width: int | None, inputs: Inputs) -> Model:
    """A module that brings its own `extractor` and `head` keeps them, and its own width."""
    made = _call(architecture.extractor, inputs)
    if not isinstance(made, nn.Module):
        raise InputError(f"{architecture.name} returned a {type(made).__name__}. Return a torch.nn.Module.")
    if sparse := [name for name, tensor in state.tensors_of(made).items() if tensor.layout != torch.strided]:
        raise InputError(
            f"The model {architecture.name} has the sparse tensor {sparse[0]}, which cannot be sent or saved. "
            "Make it dense, or if it is a constant, register it with persistent=False."
        )
    extractor, head = getattr(made, "extractor", None), getattr(made, "head", None)
    dtype = torch.long if inputs.modality == "text" else torch.float32
    probe = example(inputs) if inputs.is_graph else torch.ones(2, *inputs.shape, dtype=dtype)
    run = _run if kind == "plain" else adapt
    if inputs.modality == "text":
        prepare_for_text(extractor if isinstance(extractor, nn.Module) else made, architecture.name, inputs)
    with torch.no_grad():
        if isinstance(extractor, nn.Module) and isinstance(head, nn.Module):
            model = _of_parts(extractor, head, probe, run)
        elif kind == "module":
            model = _of_module(made, architecture, width, inputs, probe)
        else:
            model = _under_new_head(made, run(made, probe), architecture, width, inputs)
        outputs = tuple(model.eval()(probe).shape[1:])
    if outputs != (inputs.classes,):
        raise InputError(f"The head of {architecture.name} gives {outputs}. It needs {inputs.classes} outputs.")
    return model.train()


def _call(factory: Callable[..., Any], inputs: Inputs) -> Any:
    """A factory that has no place for `inputs`, as torchvision's have none, is called without them."""
    try:
        inspect.signature(factory).bind_partial(inputs)
    except TypeError:
        return factory()
    return factory(inputs)


def _run(module: nn.Module, probe: Any) -> torch.Tensor:
    return module.eval()(probe)


def _of_parts(extractor: nn.Module, head: nn.Module, probe: Any, run: Callable[..., torch.Tensor] = adapt) -> Model:
    features = run(extractor, probe).flatten(1)
    run(head, features)
    return Model(extractor, head, features.shape[1], features.shape[1])


def _under_new_head(
    extractor: nn.Module, features: torch.Tensor, architecture: Architecture, width: int | None, inputs: Inputs
) -> Model:
    native = features.flatten(1).shape[1]
    return Model(extractor, architecture.head(width or native, inputs.classes), native, width or native)


def _of_module(made: nn.Module, architecture: Architecture, width: int | None, inputs: Inputs, probe: Any) -> Model:
    output = adapt(made, probe)
    last = last_layer(made, inputs, probe)
    if last and _is_head(last, made, architecture, inputs):
        return _of_classifier(made, last, architecture, width, inputs, probe)
    if output.shape[1:] == (getattr(made, "num_classes", None),) and (reset := getattr(made, "reset_classifier", None)):
        reset(0)  # timm's own way, which also removes the two heads of a distilled model
        model = _under_new_head(made, adapt(made, probe), architecture, width, inputs)
        model.form_matters = True
        return model
    if output.shape[1:] == (inputs.classes,):
        warnings.warn(
            f"The model {architecture.name} gives a value for each of the {inputs.classes} classes, but not from a "
            "last linear layer, so these count as features and a new head is put on top. If they are class scores, "
            "end the model with the linear layer, or give it the attributes `extractor` and `head`.",
            HeroWarning,
            stacklevel=1,
        )
    return _under_new_head(made, output, architecture, width, inputs)


def _is_head(last: LastLayer, made: nn.Module, architecture: Architecture, inputs: Inputs) -> bool:
    """False for the last layer of an extractor, which gives features."""
    if last.outputs == inputs.classes or last.scores_other_classes(made):
        return True
    given = architecture.extractor
    if isinstance(given, GivenModel) and (given.is_module or last.is_normalised):
        raise InputError(
            f"The model {given.name} gives {[last.outputs]} scores for a sample, and the data has "
            f"{inputs.classes} classes. Give its last layer {inputs.classes} outputs. To use it as an extractor "
            "under a new head, end it with an activation."
        )
    return False


def _of_classifier(
    made: nn.Module, last: LastLayer, architecture: Architecture, width: int | None, inputs: Inputs, probe: Any
) -> Model:
    """The last layer is the head. A new one replaces it if it has other classes, or if the features are pooled."""
    extractor, native = classifiers.without(made, last), last.width
    is_pooled = width not in (None, native) and not isinstance(architecture.extractor, GivenModel)
    if last.outputs == inputs.classes and not is_pooled:
        model = _of_parts(extractor, last.as_head(), probe)
        if not any(parameter.requires_grad for parameter in model.parameters()):
            model.head.requires_grad_(True)
        elif not any(parameter.requires_grad for parameter in model.head.parameters()):
            warnings.warn(
                f"The last layer of the model {architecture.name}, {last.name}, is frozen, so the head will not train. "
                "If it should, call requires_grad_() on it, or list it in peft's modules_to_save.",
                HeroWarning,
                stacklevel=1,
            )
    else:
        model = _under_new_head(extractor, adapt(extractor, probe), architecture, width, inputs)
    model.form_matters = True
    return model
