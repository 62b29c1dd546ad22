"""Short runs with mixed models, to see that each method learns on real images and text. Nothing is tuned."""

import argparse

from common import print_table, work_folder

import hero_flwr

IMAGES = {
    "dataset.name": "fashion-mnist",
    "model.name": ["mlp", "cnn", "mlp"],
    "stream": {"tasks": 1, "clients": 6, "rounds": 10, "train_per_class": 200},
    "train": {"epochs": 1},
}
TEXT = {
    "dataset": {"name": "ag-news", "vocabulary": 3000, "length": 60},
    "model.name": "HtFE-txt-2",
    "stream": {"clients": 4, "rounds": 5},
    "train": {"epochs": 1, "batch_size": 50, "optimizer": "adam", "lr": 0.003},
}
ON_TEXT = ("local", "lg_fedavg", "fml", "fd", "fedproto")
METHODS = {name: {} for name in (*ON_TEXT, "fedgh", "fedgen", "fedkd", "fedmrl", "fedtgp")}
METHODS |= {f"fedl2g, {guide}": {"guide": guide, "warmup_rounds": 2} for guide in ("features", "logits")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion_mnist")
    parser.add_argument("ag_news")
    arguments = parser.parse_args()
    with work_folder(None) as folder:

        def accuracy(name: str, config: dict, path: str) -> str:
            method, out = {"name": name.split(",")[0], **METHODS[name]}, folder / f"{name}-{config is TEXT}"
            return (
                f"{hero_flwr.run(config, method=method, dataset__path=path, engine='inprocess', out=out).accuracy:.1f}"
            )

        rows = (
            [
                name,
                accuracy(name, IMAGES, arguments.fashion_mnist),
                accuracy(name, TEXT, arguments.ag_news) if name in ON_TEXT else "",
            ]
            for name in METHODS
        )
        print_table(["Method", "Fashion-MNIST", "AG News"], rows)
