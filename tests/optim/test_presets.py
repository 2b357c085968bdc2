import numpy as np
import pytest

from optim import preset_space, refine_preset
from scratchnet.classic import PRESETS, preset

GROUPS = np.arange(60) // 2
Y = GROUPS % 3
X = np.random.default_rng(0).normal(size=(60, 7)) + Y[:, None] * [2, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_s_own_settings_lie_in_its_space_and_give_its_own_answers(name):
    for features in (1, 108, 5000):
        space, own = preset_space(name, features)
        assert all(0 <= span.share(own[setting]) <= 1 for setting, span in space.items())
    space, own = preset_space(name, 7)
    expected = preset(name).fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(preset(name, **own).fit(X, Y).predict_proba(X), expected)
    for end in (0, 1):
        settings = {setting: span.value(end) for setting, span in space.items()}
        assert np.isfinite(preset(name, **settings).fit(X, Y).predict_proba(X)).all()


def test_tuning_follows_selection_and_mends_a_poor_preset():
    found = refine_preset("coarse-knn", X, Y, GROUPS, select="eo", tune="mfo", budget=12)
    assert {0, 1} <= set(found.kept) < set(range(7))
    (own,) = (trial for trial in found.trials if trial.settings == {"k": 100, "weights": "uniform"})
    assert len(found.trials) == 12
    assert found.settings == found.trials[0].settings
    assert found.trials[0].cost < own.cost - 0.3
