"""Named configs: the checkout's `configs` folder, which the wheel carries as `hero_flwr/presets`."""

from pathlib import Path


def presets() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"))}
