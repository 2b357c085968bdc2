"""`use` and `reference_mode` reach inside every classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from scratchnet import classic, dispatch, reference_mode, use
from scratchnet.classic import boosting, calibration, cart, forest, knn, linear, naive_bayes, smo, svm
from tests.classic.tables import overlapping

X, y = overlapping(60)
TARGETS = [
    (knn.nearest, classic.SubspaceKNN(2)),
    (knn.vote, classic.preset("fine-knn")),
    (svm.kernel_matrix, classic.SVM()),
    (smo.solve, classic.preset("linear-svm")),
    (calibration.platt_scaling, classic.SVM(probability=True)),
    (cart.best_split, classic.DecisionTree()),
    (cart.grow_tree, classic.RandomForest(3)),
    (forest.bootstrap_sample, classic.RandomForest(3)),
    (boosting.samme, classic.AdaBoost(3)),
    (boosting.adaboost_m2, classic.RUSBoost(3)),
    (naive_bayes.gaussian_log_likelihood, classic.GaussianNB()),
    (naive_bayes.kde_log_likelihood, classic.KernelNB()),
    (linear.linear_discriminant, classic.SubspaceDiscriminant(2)),
    (linear.softmax_loss, classic.SoftmaxRegression()),
]


@pytest.mark.parametrize(("target", "model"), TARGETS, ids=[target.__name__ for target, _ in TARGETS])
def test_a_classifier_runs_your_version(target, model):
    expected, calls = model.fit(X, y).predict_proba(X), []
    with use(target, lambda *arguments: calls.append(1) or target(*arguments)):
        assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=2e-3)
    assert calls


def test_a_tree_grows_by_your_impurity():
    def entropy(w):
        shares = w / w.sum(axis=-1, keepdims=True)
        return -(w * np.log(np.where(w > 0, shares, 1))).sum(axis=-1)

    with use(cart.gini, entropy):
        ours = classic.DecisionTree(max_depth=2).fit(X, y)
    theirs = DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_an_svm_learns_with_your_kernel():
    def laplacian(A, B):
        return np.exp(-np.abs(A[:, None] - B).sum(axis=2) / 4)

    with use(svm.kernel_matrix, lambda kernel, A, B: laplacian(A, B)):
        ours = classic.SVM(tol=1e-6).fit(X, y).decision_function(X)
    assert_allclose(ours, SVC(kernel=laplacian, tol=1e-6).fit(X, y).decision_function(X), atol=1e-4)


def test_a_network_trains_in_the_callers_mode():
    modes = []

    def spy(*arguments):
        modes.append(dispatch.mode.get().reference)
        return classic.network.forward(*arguments)

    with reference_mode(), use(classic.network.forward, spy):
        classic.ShallowNetwork(3, max_iter=2).fit(X, y)
    assert modes == [True, True]
