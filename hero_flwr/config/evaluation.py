"""The `eval` section."""

from hero_flwr.config.base import Settings, setting


class EvalSettings(Settings):
    every: int = setting(0, "Rounds between extra evaluations; 0 scores only at a stage's end.", ge=0)
    global_test: bool = setting(False, "Also score every client on all clients' test samples.")
