"""Each client's final predictor, as files that plain PyTorch opens."""

import hashlib
import io
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from hero_flwr import datasets, files, lookup
from hero_flwr.datasets.new_samples import READING, ROLES
from hero_flwr.engine import export_graphs
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.final_clients import FinalClient, final_clients, finished
from hero_flwr.errors import InputError
from hero_flwr.models.state import tensors_of

TOKENIZER = "tokenizer.json"


def export(folder: Path, out: Path, site_kit: Path | None = None) -> None:
    """Write all clients' models, or with `site_kit` only that site's. Clients with one model share its files."""
    with finished(folder) as (job, checkpoint):
        files.require_empty(out, "models")
        _export(job, final_clients(job, checkpoint, site_kit), out)


def final_predictor(folder: Path, client: int, normalize: bool = True) -> nn.Module:
    """The module that `export` would write for `client`."""
    with finished(folder) as (job, checkpoint):
        return final_clients(job, checkpoint, None)[client].predictor(normalize)


def _export(job: Job, clients: list[FinalClient], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export", dir=out) as scratch:
        written: dict[str, str] = {}
        entries = [_export_client(client, Path(scratch), written) for client in clients]
        stream = clients[0].site.stream
        data = stream.dataset
        inputs: dict[str, Any] = {
            "shape": _input_shape(data),
            "dtype": "float64" if data.offsets else str(data.x.dtype),
            "columns": data.feature_names,
            "modality": data.modality,
            "table": data.columns,
            "fill": (np.add(data.mean, data.offsets or 0)).tolist() if data.columns else [],
        }
        is_as_given = data.given_shape is not None and not data.columns
        reading = {} if is_as_given else clients[0].reader.options
        if data.inputs.is_graph:
            inputs = {"shape": data.inputs.shape, "arguments": export_graphs.ARGUMENTS[data.modality]}
        if data.tokenizer:
            inputs["tokenizer"] = {"version": 1, "file": TOKENIZER}
            files.write_bytes(Path(scratch) / TOKENIZER, data.tokenizer.encode())
        manifest = {
            "method": job.method.name,
            "class_names": stream.plan.class_names,
            "multilabel": data.inputs.multilabel,
            "inputs": inputs,
            "dataset": {key: value for key, value in reading.items() if key in (*READING, *ROLES)},
            "clients": entries,
        }
        for path in Path(scratch).iterdir():
            shutil.move(path, out)
        files.write_json(out / "manifest.json", manifest, indent=2)


def _input_shape(data: datasets.Dataset) -> tuple[int, ...]:
    return data.x.shape[1:] if data.given_shape is None else tuple(data.given_shape)


def _export_client(final: FinalClient, out: Path, written: dict[str, str]) -> dict[str, Any]:
    site, module = final.site, final.predictor()
    inputs, seen = site.stream.dataset.inputs, site.seen_classes(final.request.stage)
    data = site.stream.dataset
    weights = save(
        {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in tensors_of(module.predictor).items()
        }
    )
    key = files.digest([hashlib.sha256(weights).hexdigest(), site.model.name, seen])
    if key not in written:
        name = written[key] = f"client-{site.client}"
        if inputs.is_graph:
            example, sizes = export_graphs.traced_with(inputs)
        else:
            samples = np.array(data.x[[0, 0]], np.float64 if data.offsets else None)
            example = (torch.from_numpy(samples).reshape(2, *_input_shape(data)),)
            sizes = ({0: torch.export.Dim.DYNAMIC},)
        files.write_bytes(out / f"{name}.pt2", _program(module, example, sizes, site.client))
        files.write_bytes(out / f"{name}.safetensors", weights)
    return {
        "client": site.client,
        "model": lookup.portable(site.model.name),
        "program": f"{written[key]}.pt2",
        "weights": f"{written[key]}.safetensors",
    }


def _program(module: nn.Module, example: tuple[Any, ...], sizes: Any, client: int) -> bytes:
    """Strict tracing is the slower second try. It leaves the batch size open where `forward` calls `len`."""
    causes = []
    for strict in (False, True):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                traced = torch.export.export(module, example, dynamic_shapes=sizes, strict=strict)
                traced.example_inputs = None  # they are a client's samples
                torch.export.save(traced, program := io.BytesIO())
            return program.getvalue()
        except Exception as error:  # the user's own code
            causes.append(f"{type(error).__name__}: {''.join(str(error).strip().splitlines()[:1])[:200]}")
    raise InputError(
        f"Cannot export client {client}: torch.export cannot trace its model ({causes[0]}). Take the module from "
        "Result.model in Python, or train a model that is not scripted and does not branch on a tensor's values."
    )
