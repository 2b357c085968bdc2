"""Splits. Each gives every scan the number of the fold that tests it, from 1; 0 means never tested."""

from collections.abc import Sequence

import numpy as np

from scratchnet.arguments import whole_number
from scratchnet.data.errors import InputError


def stratified_folds(labels: np.ndarray, groups: np.ndarray, folds: int = 5, seed: int = 0) -> np.ndarray:
    """Folds that each hold about the same share of every class, and never part a group."""
    folds = whole_number("folds", folds, 2)
    return 1 + _deal(labels, groups, np.full(folds, 1 / folds), seed)


def stratified_holdout(labels: np.ndarray, groups: np.ndarray, share: float, seed: int = 0) -> np.ndarray:
    """One fold with about `share` of every class, in whole groups. The rest is only trained on."""
    if not 0 < share < 1:
        raise InputError(f"share must lie between 0 and 1, such as 0.2, not {share}")
    return _deal(labels, groups, np.array([1 - share, share]), seed)


def _deal(labels: np.ndarray, groups: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Deal the groups to parts of the given shares: each goes where its classes are furthest from full.

    Large groups tend to go first, so that small ones can even out what they leave.
    """
    labels, groups = np.unique(labels, return_inverse=True)[1], np.unique(groups, return_inverse=True)[1]
    if labels.ndim != 1 or labels.shape != groups.shape:
        raise InputError(
            f"a split needs a label and a group for each scan, not {labels.shape} and {groups.shape}"
        )
    if (found := groups.max(initial=-1) + 1) < len(shares):
        raise InputError(
            f"a split into {len(shares)} parts needs as many groups, not {found}; see find_groups"
        )
    counts = np.zeros((groups.max() + 1, labels.max() + 1))  # (groups, classes)
    np.add.at(counts, (groups, labels), 1)
    fractions = counts / counts.sum(axis=0)
    priority = counts.sum(axis=1) * np.random.default_rng(seed).uniform(0.25, 1, len(counts))
    fullness = np.zeros((len(shares), counts.shape[1]))  # (parts, classes); 1 is full
    part = np.empty(len(counts), np.int64)
    for group in np.argsort(-priority):
        part[group] = emptiest = (fullness @ fractions[group]).argmin()
        fullness[emptiest] += fractions[group] / shares[emptiest]
    return part[groups]


def given_folds(names: Sequence[str]) -> np.ndarray:
    """The data set's own split: "train" and "test", or fold names, which are numbered in their order."""
    found = set(names)
    if found == {"train", "test"}:
        return np.array([name == "test" for name in names], np.int64)
    if found == {""}:
        raise InputError("--split given needs a 'fold' column, or Training/ and Testing/ folders")
    if len(found) < 2 or "" in found or found & {"train", "test"}:
        listed = ", ".join(f"'{name}'" for name in sorted(found)[:8])
        raise InputError(f"--split given needs train and test, or two or more folds, for all; found {listed}")
    number = {name: k + 1 for k, name in enumerate(sorted(found, key=lambda name: (len(name), name)))}
    return np.array([number[name] for name in names])


def leaked_groups(groups: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The groups that lie in more than one fold, and so are both trained and tested on."""
    _, first, index = np.unique(groups, return_index=True, return_inverse=True)
    return np.unique(groups[fold != fold[first][index]])
