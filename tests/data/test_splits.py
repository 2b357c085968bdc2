import numpy as np
import pytest

from scratchnet.data import InputError, given_folds, leaked_groups, stratified_folds, stratified_holdout


def patients(seed, count=120):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(count), rng.integers(1, 30, count)))
    return rng.choice(3, count, p=[0.5, 0.3, 0.2])[groups], groups


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_classes_even(seed):
    labels, groups = patients(seed)
    fold = stratified_folds(labels, groups, 5, seed)
    assert all(len(set(fold[groups == group])) == 1 for group in set(groups))
    for label in range(3):
        np.testing.assert_allclose(
            np.bincount(fold[labels == label])[1:] / np.sum(labels == label), 0.2, 0.25
        )
    np.testing.assert_array_equal(fold, stratified_folds(labels, groups, 5, seed))
    assert np.mean(fold != stratified_folds(labels, groups, 5, seed + 1)) > 0.5


def test_single_slices_are_dealt_evenly():
    labels = np.repeat(["a", "b"], [23, 7])
    fold = stratified_folds(labels, np.arange(30))
    assert sorted(np.bincount(fold[:23])[1:]) == [4, 4, 5, 5, 5]
    assert sorted(np.bincount(fold[23:])[1:]) == [1, 1, 1, 2, 2]


def test_as_many_groups_as_folds_gives_each_fold_one():
    groups = np.repeat(np.arange(5), [100, 1, 1, 2, 50])
    assert set(stratified_folds(np.zeros(154), groups)) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("share", [0.2, 0.3, 0.5])
def test_holdout_takes_its_share_of_each_class(share):
    labels, groups = patients(0)
    fold = stratified_holdout(labels, groups, share)
    assert len(leaked_groups(groups, fold)) == 0
    np.testing.assert_allclose([fold[labels == label].mean() for label in range(3)], share, atol=0.03)


def test_given_folds():
    assert given_folds(["train", "test", "train"]).tolist() == [0, 1, 0]
    assert given_folds(["0", "10", "2"]).tolist() == [1, 3, 2]
    for names in (["", ""], ["1", "1"], ["1", "2", ""], ["train", "2"]):
        with pytest.raises(InputError, match="--split given needs"):
            given_folds(names)


def test_leaked_groups():
    assert leaked_groups(np.array([7, 7, 3, 3, 5]), np.array([1, 1, 0, 1, 2])).tolist() == [3]


@pytest.mark.parametrize(
    ("split", "groups", "setting", "message"),
    [
        (stratified_holdout, "abcd", 20, "between 0 and 1"),
        (stratified_holdout, [""] * 4, 0.5, "as many groups, not 1"),
        (stratified_folds, "abcd", 1, "folds must be"),
        (stratified_folds, "aabb", 3, "as many groups, not 2"),
        (stratified_folds, "a", 2, "for each scan"),
    ],
)
def test_a_split_that_would_leave_a_part_empty_is_refused(split, groups, setting, message):
    with pytest.raises(ValueError, match=message):
        split([0, 1, 0, 1], [*groups], setting)
