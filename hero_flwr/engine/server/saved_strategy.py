"""A strategy's part of the checkpoint. What would not come back as it is gets refused before it is written."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hero_flwr import trees
from hero_flwr.errors import RunError
from hero_flwr.strategies.base import Strategy
from hero_flwr.strategies.families.flower_adapter import FlowerAdapter
from hero_flwr.training.checkpointing import MODES, wiring


class SavedStrategy:
    """`rebuild` makes a new strategy from saved state, as a resume does. That is tried whenever the wiring changes.

    The library's own strategies are exempt, since the tests resume each of them and `setup` can be slow.
    """

    def __init__(self, strategy: Strategy[Any], rebuild: Callable[[Mapping[str, Any]], Strategy[Any]]) -> None:
        self._strategy, self._rebuild = strategy, rebuild
        self._tried: dict[str, object] | None = None

    def state(self) -> dict[str, Any]:
        state = self._strategy.state_dict()
        if not _is_ours(self._strategy) and (now := _wiring(self._strategy)) != self._tried:
            name = type(self._strategy).__name__
            restored = _wiring(self._rebuild(trees.loads(trees.dumps(state, name, shared=True), Path(name))))
            self._require_same(now, restored, state)
            self._tried = now
        return state

    def _require_same(self, now: dict[str, Any], restored: dict[str, Any], state: Mapping[str, Any]) -> None:
        """A strategy with a `state_dict` of its own may leave attributes out on purpose."""
        is_default = type(self._strategy).state_dict in (Strategy.state_dict, FlowerAdapter.state_dict)
        names = [name for name in (now | restored if is_default else state) if now.get(name) != restored.get(name)]
        reasons = {name: _reason(now.get(name), restored.get(name)) for name in names if name != MODES}
        formed = [name for name in reasons if reasons[name] != _SHARING]
        if reasons:
            listed = formed[:1] or list(reasons)
            raise RunError(
                f"the attribute{'s' * (len(listed) > 1)} {' and '.join(listed)} of {type(self._strategy).__name__} "
                f"would not come back from a checkpoint unchanged. {reasons[listed[0]]}"
            )


def _is_ours(strategy: Strategy[Any]) -> bool:
    return type(strategy).__module__.startswith("hero_flwr.") and not isinstance(strategy, FlowerAdapter)


def _wiring(strategy: Strategy[Any]) -> dict[str, object]:
    return wiring(strategy.flower if isinstance(strategy, FlowerAdapter) else strategy)


_SHARING = (
    "A tensor that trains is shared in another way than `setup` arranges. Create parameters and their optimizers "
    "in `setup`, change them in place, and keep only copies of them (`.clone()`, `Weights.of`) elsewhere"
)


def _reason(now: Any, restored: Any) -> str:
    if now is None:
        return "`setup` creates it and it has been deleted. Set it to None instead"
    if restored is None or (now[0] is None) != (restored[0] is None):
        return (
            "A module or an optimizer is restored into the one that `setup` creates, so create it there. "
            "To keep a module that exists only later, such as a teacher, store `Weights.of(module)`"
        )
    if now[0] != restored[0]:
        return (
            "Its class, its layers or a plain attribute of one has changed since `setup`, and a module's `state_dict` "
            "holds only parameters and persistent buffers. Keep such a value in one, or in an attribute of the strategy"
        )
    return _SHARING
