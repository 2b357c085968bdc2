import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from optim import SEARCHES, Choice, Integer, Real, tune, tune_classifier
from scratchnet.classic import KNN

SPACE = {
    "rate": Real(1e-5, 1, log=True),
    "drop": Real(0, 0.5),
    "depth": Integer(1, 8),
    "widths": Choice([[8], [8, 4]]),
}
START = {"rate": 1 / 108, "drop": 0.1, "depth": 3, "widths": [8]}
every_method = pytest.mark.parametrize("method", SEARCHES)


def bowl(s):
    return (
        (math.log10(s["rate"]) + 3.5) ** 2 + (s["drop"] - 0.4) ** 2 + abs(s["depth"] - 6) - len(s["widths"])
    )


def test_ranges_map_shares_to_values_and_back():
    assert [Real(2, 4).value(u) for u in (0, 0.25, 1)] == [2, 2.5, 4]
    assert Real(1e-4, 1, log=True).value(0.5) == pytest.approx(1e-2)
    shares = np.linspace(0, 1, 12).tolist()
    assert [Integer(1, 4).value(u) for u in shares] == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]
    assert "".join(Choice(["a", "b", "c"]).value(u) for u in shares) == "aaaabbbbcccc"
    for span in Integer(1, 60, log=True), Integer(-60, 60), Choice(range(61)):
        assert [span.value(span.share(k)) for k in range(1, 61)] == list(range(1, 61))


@every_method
@pytest.mark.parametrize("budget", [1, 6, 40])
def test_exactly_the_budget_s_number_of_different_settings_is_scored(method, budget):
    seen = []
    found = tune(lambda s: seen.append(s) or bowl(s), SPACE, method=method, budget=budget, start=START)
    assert seen == [trial.settings for trial in found.trials]
    assert len({json.dumps(settings) for settings in seen}) == len(seen) == budget
    assert seen[0] == START
    assert found.cost == bowl(found.settings) == min(map(bowl, seen))
    assert all(1e-5 <= s["rate"] <= 1 and 0 <= s["drop"] <= 0.5 and 1 <= s["depth"] <= 8 for s in seen)


@every_method
def test_a_small_space_is_exhausted_and_a_tie_goes_to_the_start(method):
    space = {"k": Integer(1, 9, log=True), "on": Choice([True, False, False]), "fixed": Real(2, 2)}
    start = {"k": 4, "on": False, "fixed": 2}
    found = tune(lambda s: 1, space, method=method, budget=100, start=start)
    assert (len(found.trials), found.settings) == (18, start)


@pytest.mark.parametrize("method", ["mfo", "eo", "hho"])
def test_each_search_beats_random_search_on_a_bowl(method):
    def median(method):
        return np.median([tune(bowl, SPACE, method=method, budget=200, seed=s).cost for s in range(9)])

    assert median(method) < median("random")


@every_method
def test_a_pool_s_map_gives_the_same_trials(method):
    with ThreadPoolExecutor(2) as pool:
        assert tune(bowl, SPACE, method=method, map=pool.map) == tune(bowl, SPACE, method=method)


def test_a_trial_that_diverges_loses():
    found = tune(lambda s: math.nan if s["rate"] > 1e-4 else bowl(s), SPACE, start=START)
    assert math.isnan(found.trials[0].cost)
    assert found.settings["rate"] <= 1e-4


def test_a_classifier_is_never_validated_on_a_group_that_it_trained_on():
    groups = np.arange(120) // 6
    y = np.random.default_rng(0).permutation(20)[groups] % 2
    X, space = groups[:, None], {"k": Integer(1, 3)}  # the only feature names the patient
    assert tune_classifier(KNN, space, X, y, range(120)).cost == 0
    assert tune_classifier(KNN, space, X, y, groups).cost > 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Real(1, 0), "reversed"),
        (lambda: Real(0, math.nan), "finite"),
        (lambda: Real(0, 1, log=True), "above 0"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Choice([]), "one or more"),
        (lambda: Choice("abc"), "a list"),
        (lambda: tune(bowl, {}), "space must map"),
        (lambda: tune(bowl, {"k": (1, 5)}), "space must map"),
        (lambda: tune(bowl, SPACE, budget=0), "budget"),
        (lambda: tune(bowl, SPACE, start={"rate": 0.1}), "start must give"),
        (lambda: tune(bowl, SPACE, start=START | {"depth": 9}), "9 is not in Integer"),
        (lambda: tune_classifier(KNN(), SPACE, [[0], [1]], [0, 1], [0, 1]), "function that makes one"),
        (lambda: tune(lambda s: [1, 2], SPACE), "one real number"),
        (lambda: tune(lambda s: math.nan, SPACE), "NaN for all"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
