"""The `model` section."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from hero_flwr.config.base import Settings, setting


class ModelSettings(Settings):
    name: str | list[str] = setting(
        "mlp", "An architecture, a group, `file.py:factory`, or a list that is dealt to the clients in turn."
    )
    clients: dict[int, str] = setting({}, "Architectures of single clients, as in `model.clients.3=cnn`.")
    weights: dict[int, str] = setting({}, "Files of initial weights for single clients.")
    feature_dim: int | None = setting(
        None, "The width that features are pooled to. Default: native, or 512 among mixed models.", ge=1, le=65_536
    )
    head: Literal["incremental", "full"] = setting(
        "incremental", "Whether the loss covers only the classes that a client has seen, or all."
    )
    auxiliary: str | None = setting(None, "The shared small model of FML and its kin. Default: the first.")
    send_frozen: bool = setting(False, "Also send, average and save the parameters that a model is built with frozen.")

    @model_serializer(mode="wrap")
    def _without_unused_options(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that files, and the folder names hashed from settings, are those of releases that lack the setting."""
        return {key: value for key, value in dump(self).items() if key != "send_frozen" or value}
