import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from scratchnet.classic import SubspaceDiscriminant, SubspaceKNN
from tests.classic.tables import overlapping


@pytest.mark.parametrize(
    ("kind", "learner"),
    [
        (SubspaceDiscriminant, LinearDiscriminantAnalysis(solver="lsqr")),
        (SubspaceKNN, KNeighborsClassifier(1)),
    ],
)
def test_it_averages_its_learners(kind, learner):
    X, y = overlapping(150, features=11)
    model = kind(8).fit(X[:100], y[:100])
    assert [len(set(subspace)) for subspace in model.subspaces_] == [6] * 8
    assert len(np.unique(model.subspaces_, axis=0)) > 6
    each = [learner.fit(X[:100, s], y[:100]).predict_proba(X[100:, s]) for s in model.subspaces_]
    assert_allclose(model.predict_proba(X[100:]), np.mean(each, axis=0), atol=1e-9)
