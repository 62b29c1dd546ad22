"""What loading a pretrained model shares with loading its tokenizer, which the datasets do."""

from hero_flwr.datasets.io.hub import model_folder, quiet_transformers

__all__ = ["model_folder", "quiet_transformers"]
