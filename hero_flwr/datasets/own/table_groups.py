"""A test split that keeps the rows of each group, such as one patient's visits, on one side."""

import numpy as np

from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.datasets.splits import NO_SPLIT, hold_out
from hero_flwr.errors import InputError


def hold_out_groups(share: float, notes: list[str], groups: np.ndarray, *strata: np.ndarray | None) -> np.ndarray:
    """A mask of `share` of the groups in each combination of `strata`. A group is in that of most of its rows."""
    usual = [_most_common(groups, ids) for ids in strata if ids is not None]
    is_held = hold_out(share, [], *usual)
    if not is_held.any():  # every group is alone in its combination
        is_held = hold_out(share, [], np.zeros(len(is_held), np.int64))
    if share and not is_held.any():
        raise InputError("dataset.group_column has one value, so no group can be held out. Name another column.")
    notes.append(
        f"{NO_SPLIT}, so {is_held.sum():,} of {len(is_held):,} groups, with {is_held[groups].sum():,} of "
        f"{len(groups):,} samples, are held out (dataset.test_share={share})."
    )
    return is_held[groups]


def _most_common(groups: np.ndarray, ids: np.ndarray) -> np.ndarray:
    width = ids.max() + 1
    pairs, counts = np.unique(groups * width + ids, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    return pairs[np.unique(pairs // width, return_index=True)[1]] % width


def require_one_side(sheet: Sheet, name: str, groups: np.ndarray, is_test: np.ndarray) -> None:
    """Refuse a split of the user's own that divides a group."""
    if (divided := is_test & np.isin(groups, groups[~is_test])).any():
        raise sheet.error(
            name,
            int(divided.argmax()),
            f"is one of {len(np.unique(groups[divided])):,} groups with rows in both the training and the test "
            "split. Correct the split, or give none so that one is drawn. To keep it, put the column in "
            "dataset.ignore and unset dataset.group_column.",
        )
