"""What a site would find in a run's first message, tried beforehand without the server."""

from hero_flwr import datasets
from hero_flwr.config.reading import Keys
from hero_flwr.engine.client.own_site import own_model
from hero_flwr.engine.client.site_file import SiteFile
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.common.own_data import site_labels
from hero_flwr.engine.experiment import resolve_method
from hero_flwr.errors import listing
from hero_flwr.models import build
from hero_flwr.streams.class_counts import data_warnings
from hero_flwr.training.runtime import choose_device


def describe_site(site: SiteFile, keys: Keys, own_data: bool) -> dict[str, str]:
    """Reading the data here also fills the cache, so the run's first message is quick."""
    config = resolve_method(keys)
    require_device(config.engine)
    dataset = datasets.load(site.dataset_over(config.dataset))
    warnings = [f"Warning: {text}" for text in data_warnings(dataset)]
    dataset = site_labels(config, dataset) if own_data else dataset
    spec = own_model(
        config, site, max(config.stream.clients or 0, site.client + 1, *(k + 1 for k in config.model.clients))
    )
    parameters = sum(parameter.numel() for parameter in build(spec, dataset.inputs, config.seed).parameters())
    counts = f"{dataset.train} training and {len(dataset.y) - dataset.train} test samples"
    return {
        "data": " ".join([f"{counts} of shape {list(dataset.inputs.shape)}.", *dataset.notes, *warnings]),
        "labels": listing(dataset.class_names, 30),
        "model": f"{spec.name}, {parameters:,} parameters, on {choose_device(config.engine)}",
    }
