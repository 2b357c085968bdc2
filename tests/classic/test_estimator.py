import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scratchnet.classic import KNN, Standardizer

X = np.random.default_rng(0).normal(0, [1, 100, 0.1], (90, 3))
y = np.where(X[:, 0] + 10 * X[:, 2] > 0, "yes", "no")


def test_works_inside_sklearn():
    ours, theirs = (
        make_pipeline(Standardizer(), KNN()),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
    )
    assert is_classifier(ours)
    assert_array_equal(cross_val_score(ours, X, y), cross_val_score(theirs, X, y))
    best_k = GridSearchCV(theirs, {"kneighborsclassifier__n_neighbors": [1, 9]}).fit(X, y).best_params_
    assert list(GridSearchCV(ours, {"knn__k": [1, 9]}).fit(X, y).best_params_.values()) == list(
        best_k.values()
    )


def test_a_clone_has_the_settings_and_is_not_fitted():
    copy = clone(KNN(3, "cosine").fit(X, y))
    assert repr(copy) == "KNN(k=3, metric='cosine', p=2, weights='uniform', device='cpu')"
    with pytest.raises(ValueError, match="not fitted"):
        copy.predict(X)
    with pytest.raises(ValueError, match="no setting n_neighbors"):
        copy.set_params(n_neighbors=1)


def test_one_class_is_always_predicted():
    assert KNN().fit(X, ["no"] * 90).predict_proba(X[:2]).tolist() == [[1], [1]]


@pytest.mark.parametrize("estimator", [KNN, Standardizer])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, 0], "must have the shape"),
        (X[:0], "at least one"),
        (X * [1, np.nan, 1], "row 0, column 1"),
        (X.astype(str), "real numbers"),
        (X * 1j, "real numbers"),
        ([[1, 2], [3]], "equal length"),
    ],
)
def test_bad_rows(estimator, rows, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(rows, y)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(y[1:], "one label for each"), (X[:, 0] * np.nan, "y holds NaN"), ([None, *y[1:]], "missing")],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        KNN().fit(X, labels)


def test_other_columns_are_refused():
    with pytest.raises(ValueError, match="2 features, but KNN was fitted on 3"):
        KNN().fit(X, y).predict(X[:, :2])
    with pytest.raises(ValueError, match="Standardizer is not fitted"):
        Standardizer().transform(X)


def test_numbers_are_not_scored_against_names():
    X = np.eye(2)
    with pytest.raises(ValueError, match="labels like"):
        KNN(k=1).fit(X, [0, 1]).score(X, ["0", "1"])
