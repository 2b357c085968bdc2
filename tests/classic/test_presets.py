import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from scratchnet.classic import PRESETS, Standardized, preset, preset_name
from scratchnet.classic.inputs import feature_count
from tests.classic.tables import overlapping

X, y = overlapping(300, features=5, classes=2)
X = X * [1, 100, 0.01, 1, 1]
PEERS = {
    "linear-svm": SVC(kernel="linear", C=1 / 5),
    "quadratic-svm": SVC(kernel="poly", degree=2, gamma=1 / 5, coef0=1),
    "cubic-svm": SVC(kernel="poly", degree=3, gamma=1 / 5, coef0=1),
    "fine-gaussian-svm": SVC(gamma=0.56**-2),
    "medium-gaussian-svm": SVC(gamma=2.2**-2),
    "coarse-gaussian-svm": SVC(gamma=8.9**-2),
    "fine-knn": KNeighborsClassifier(1),
    "medium-knn": KNeighborsClassifier(10),
    "coarse-knn": KNeighborsClassifier(100),
    "cosine-knn": KNeighborsClassifier(10, metric="cosine"),
    "cubic-knn": KNeighborsClassifier(10, p=3),
    "weighted-knn": KNeighborsClassifier(10, weights=lambda d: d**-2),
}


@pytest.mark.parametrize("name", PEERS)
def test_a_preset_is_sklearn_with_matlabs_settings(name):
    ours, theirs = preset(name), make_pipeline(StandardScaler(), PEERS[name])
    assert_array_equal(*(model.fit(X[:200], y[:200]).predict(X[200:]) for model in (ours, theirs)))


def test_kernel_scales_for_108_features():
    rows = np.random.default_rng(0).normal(size=(6, 108))
    models = [preset(f"{width}-gaussian-svm").fit(rows, y[:6]) for width in ("fine", "medium", "coarse")]
    assert_allclose([model.classifier_.gamma_**-0.5 for model in models], [2.6, 10, 42])


def test_the_sizes_of_trees_ensembles_and_networks():
    def setting(name, *presets):
        models = map(preset, presets)
        return [getattr(m.classifier if isinstance(m, Standardized) else m, name) for m in models]

    trees, boosted = PRESETS[:3], ("boosted-trees", "rusboosted-trees")
    assert setting("max_splits", *trees, *boosted, "bagged-trees") == [100, 20, 4, 20, 20, None]
    assert setting("learning_rate", *boosted) == [0.1, 0.1]
    assert (
        setting("n_estimators", *boosted, "bagged-trees", "subspace-knn", "subspace-discriminant") == [30] * 5
    )
    assert setting("hidden_layer_sizes", *PRESETS[-3:]) == [(10,), (25,), (100,)]
    assert feature_count(preset("bagged-trees").max_features, 108) == 11
    assert [feature_count(preset("subspace-knn").max_features, n) for n in (4, 11, 1104)] == [2, 6, 552]


def test_spellings():
    assert [preset_name(name.replace("-", " ").title()) for name in PRESETS] == list(PRESETS)
    typed = ["fine_gaussian_svm", "Kernel Naïve Bayes", "wide NN", "RUSBoosted Tree", " fineKNN "]
    meant = ["fine-gaussian-svm", "kernel-naive-bayes", "wide-neural-network", "rusboosted-trees", "fine-knn"]
    assert list(map(preset_name, typed)) == meant
    with pytest.raises(ValueError, match=r"no preset is named 'svm'.*linear-svm, quadratic-svm"):
        preset("svm")


def test_settings_replace_the_presets_own_for_one_model_only():
    assert (preset("cubic-svm", 7, C=3).classifier.C, preset("cubic-svm").classifier.C) == (3, 1)
    assert preset("bagged-trees", seed=7).seed == 7
    with pytest.raises(ValueError, match="no setting C; it has k, metric"):
        preset("fine-knn", C=3)
