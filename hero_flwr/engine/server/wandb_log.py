"""Weights & Biases' view of a run."""

import importlib.util
import os
import shutil
from collections.abc import Mapping
from typing import Any

from hero_flwr import offline
from hero_flwr.config import EngineSettings
from hero_flwr.engine.server.tracking import TrackedRun, Tracker
from hero_flwr.errors import InputError


def require_wandb(settings: EngineSettings) -> None:
    if settings.wandb and importlib.util.find_spec("wandb") is None:
        raise InputError("engine.wandb=true needs Weights & Biases. Install it with: pip install 'hero-flwr[wandb]'")


class WeightsAndBiases(Tracker):
    """W&B's own variables choose the account and the project. It gets the logs and the settings, and nothing else."""

    def start(self, run: TrackedRun) -> int:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        mode: Any = "offline" if offline.is_offline() else wandb.setup().settings.mode
        is_offline = mode in ("offline", "dryrun")
        for older in (run.folder / "wandb").glob("offline-run-*") if is_offline else ():
            shutil.rmtree(older)  # W&B cannot resume offline, so the run is written anew
        self._run = wandb.init(
            project=wandb.setup().settings.project or "hero-flwr",
            id=run.id,
            name=run.folder.name,
            group=os.environ.get("WANDB_RUN_GROUP") or (run.sweep.name if run.sweep else None),
            job_type="trial" if run.sweep and run.folder.parent.name == "tuning" else "run",
            config=dict(run.settings),
            dir=run.folder,
            mode=mode,
            resume=None if is_offline else "allow",
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                silent=True,
                save_code=False,
                disable_git=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_save_requirements=False,
            ),
        )
        return self._run.step

    def log(self, round_number: int, values: Mapping[str, float]) -> None:
        self._run.log(dict(values), step=round_number, commit=True)

    def finish(self, summary: Mapping[str, Any] | None) -> None:
        self._run.summary.update({key: value for key, value in (summary or {}).items() if value is not None})
        self._run.finish(exit_code=int(summary is None))
