"""Each client's final predictor, as files that plain PyTorch opens."""

import hashlib
import io
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from hero_flwr import datasets, files, integrity, lookup, streams
from hero_flwr.carriers import Parcel
from hero_flwr.engine import export_graphs
from hero_flwr.engine.client.node import open_site
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.client.site_file import read_site_file
from hero_flwr.engine.client.state import ClientState
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import EVAL, Description, Request
from hero_flwr.engine.experiment import require_same_data
from hero_flwr.engine.runner import is_finished
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.journal import read_checkpoint, read_sites
from hero_flwr.errors import InputError, RunError
from hero_flwr.models.state import tensors_of, with_frozen
from hero_flwr.streams import ClientStream
from hero_flwr.training.data import FromGiven, LessOffsets
from hero_flwr.training.evaluation import StandalonePredictor
from hero_flwr.training.losses import Columns


@dataclass(frozen=True)
class _FinalClient:
    """A client after the last round, with what the server would send it for scoring."""

    site: Site
    request: Request
    version: int
    carriers: Parcel

    def predictor(self, normalize: bool = True) -> StandalonePredictor:
        site = self.site
        try:
            with site.method_client(self.request, ClientState(site.state_folder, self.version)) as client:
                seen = Columns(client.seen_classes, client.inputs.classes, torch.device("cpu"))
                kind = export_graphs.PREDICTORS.get(client.inputs.modality, StandalonePredictor)
                data = site.stream.dataset
                first: nn.Module = site.normalize if data.given_shape is None else FromGiven(data)
                first = nn.Sequential(LessOffsets(data), first) if data.offsets else first
                first = first if normalize else nn.Identity()
                return kind(first, with_frozen(client.predictor(self.carriers)), seen).cpu().eval()
        except InputError as error:
            raise InputError(f"Cannot export client {site.client}: {error}") from None
        except RunError as error:
            raise InputError(
                f"Cannot export client {site.client}: {error}. A deployed site's state needs --site."
            ) from None


def export(folder: Path, out: Path, site_kit: Path | None = None) -> None:
    """Write all clients' models, or with `site_kit` only that site's. Clients with one model share its files."""
    with _finished(folder) as (job, checkpoint):
        files.require_empty(out, "models")
        _export(job, _final_clients(job, checkpoint, site_kit), out)


def final_predictor(folder: Path, client: int, normalize: bool = True) -> nn.Module:
    """The module that `export` would write for `client`."""
    with _finished(folder) as (job, checkpoint):
        return _final_clients(job, checkpoint, None)[client].predictor(normalize)


@contextmanager
def _finished(folder: Path) -> Iterator[tuple[Job, dict[str, Any]]]:
    """The run and its last checkpoint. Inside, the user's code is the run's."""
    if (folder / "run.json").is_file():
        integrity.require_intact(folder)
    job = Job.read(folder.absolute())
    with job.pinned():
        checkpoint = read_checkpoint(job.folder)
        if checkpoint is None or not is_finished(job):
            raise InputError(f"The run in {folder} is not finished. Repeat its command to resume it.")
        yield job, checkpoint


def _final_clients(job: Job, checkpoint: dict[str, Any], site_kit: Path | None) -> list[_FinalClient]:
    stream = streams.load(job.folder / "stream")
    descriptions = [Description.model_validate(site) for site in read_sites(job.folder, checkpoint)]
    if site_kit:
        file = read_site_file(site_kit / "site.yaml")
        sites = [
            open_site(job, file, descriptions[file.client].fingerprint if file.client < len(descriptions) else None)
        ]
    elif job.own_data:
        raise InputError("This run's models and data are at its sites. Export at a site, with --site and its kit.")
    else:
        dataset = datasets.load_recorded(job.config.dataset, stream.fingerprint)
        require_same_data(stream, dataset)
        views = (ClientStream(dataset, stream.plan, stream.shards, client) for client in range(stream.plan.clients))
        sites = [Site(job, view, job.folder / "state") for view in views]
    for site in sites:
        if descriptions[site.client].code not in ("", site.own_code):
            raise InputError(f"The code that {site.name}'s site.yaml names has changed since the run. Restore it.")
    strategy, context = rounds.make_strategy(job, stream.plan, descriptions, checkpoint["strategy"])
    context.stage, context.round = stream.plan.stages - 1, checkpoint["round"]
    carriers = rounds.evaluation_carriers(job, strategy)
    request = Request(exchange=EVAL, stage=context.stage, round=context.round)
    return [
        _FinalClient(
            site,
            request.model_copy(update={"backbone": descriptions[site.client].model.backbone}),
            checkpoint["ledger"]["versions"].get(site.client, 0),
            Parcel(carriers[site.client]),
        )
        for site in sites
    ]


def _export(job: Job, clients: list[_FinalClient], out: Path) -> None:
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
        }
        if data.inputs.is_graph:
            inputs = {"shape": data.inputs.shape, "arguments": export_graphs.ARGUMENTS[data.modality]}
        manifest = {
            "method": job.method.name,
            "class_names": stream.plan.class_names,
            "inputs": inputs,
            "clients": entries,
        }
        for path in Path(scratch).iterdir():
            shutil.move(path, out)
        files.write_json(out / "manifest.json", manifest, indent=2)


def _input_shape(data: datasets.Dataset) -> tuple[int, ...]:
    return data.x.shape[1:] if data.given_shape is None else tuple(data.given_shape)


def _export_client(final: _FinalClient, out: Path, written: dict[str, str]) -> dict[str, Any]:
    site, module = final.site, final.predictor()
    inputs, seen = site.stream.dataset.inputs, site.stream.plan.seen_classes(site.client, final.request.stage)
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
