import pickle

import numpy as np
import pytest
from scipy.optimize import rosen

from optim import SEARCHES, blind_hawks, harris_hawks
from optim.landscapes import LANDSCAPES, sphere
from tests.oracles import searches

LOW, HIGH = np.array([-3.0, 0, -1]), np.array([2.0, 5, 4])
every_search = pytest.mark.parametrize("search", [*SEARCHES.values(), blind_hawks])


class Recorder:
    def __init__(self):
        self.points = []

    def __call__(self, x):
        self.points += list(np.atleast_2d(x).copy())
        return ((x - 0.7) ** 2).sum(axis=-1)


@pytest.mark.parametrize("method", ["mfo", "eo", "hho"])
@pytest.mark.parametrize("seed", range(3))
def test_a_run_scores_the_same_points_as_the_naive_loops(method, seed):
    ours, naive = Recorder(), Recorder()
    SEARCHES[method](ours, LOW, HIGH, 7, 9, seed)
    getattr(searches, SEARCHES[method].__name__)(naive, LOW, HIGH, 7, 9, np.random.default_rng(seed))
    np.testing.assert_allclose(ours.points, naive.points, atol=1e-4)


@every_search
@pytest.mark.parametrize("budget", [1, 6, 7, 10, 11, 97])
def test_the_budget_is_kept_exactly_and_the_result_is_the_best_point_in_bounds(search, budget):
    cost = Recorder()
    result = search(cost, LOW, HIGH, population=5, budget=budget, seed=budget)
    points = np.array(cost.points)
    assert len(points) == result.evaluations == result.spent[-1] == budget
    inside = points[((points >= LOW) & (points <= HIGH)).all(axis=1)]
    assert len(inside) == budget or search is harris_hawks
    assert result.cost == cost(inside).min() == cost(result.position) == result.history[-1]
    assert (np.diff(result.history) <= 0).all()


@every_search
def test_iterations_or_the_budget_end_it_whichever_comes_first(search):
    assert len(search(sphere, LOW, HIGH, 2).history) == 500
    assert len(search(sphere, LOW, HIGH, 4, 3, budget=1000).history) == 3
    assert search(sphere, LOW, HIGH, 4, 1000, budget=9).evaluations == 9
    assert search(sphere, LOW, HIGH, 1, budget=2000).evaluations == 2000


@pytest.mark.parametrize("method", ["mfo", "eo"])
def test_each_agent_is_scored_once_in_an_iteration(method):
    assert [SEARCHES[method](sphere, LOW, HIGH, n, 10).evaluations for n in (5, 30)] == [50, 300]


@every_search
def test_runs_without_a_seed_differ_and_none_touches_numpys_generator(search):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert (
        len({search(lambda x: sphere(x - 0.7), LOW, HIGH, 5, 1, seed).cost for seed in (0, None, None)}) == 3
    )
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@every_search
def test_a_seed_repeats_a_run_even_if_the_cost_spoils_its_argument(search):
    def spoiling(x):
        costs = sphere(x)
        x[:] = np.nan
        return costs.tolist()

    first, again, other = (
        search(f, LOW, HIGH, 5, 4, s) for f, s in ((sphere, 1), (spoiling, 1), (sphere, 2))
    )
    assert first.history.tolist() == again.history.tolist() != other.history.tolist()


@every_search
def test_the_start_is_scored_first_and_never_lost(search):
    cost = Recorder()
    result = search(cost, -1, 1, budget=6, start=[[0.7] * 4, [0] * 4])
    assert np.array(cost.points[:2]).tolist() == [[0.7] * 4, [0] * 4]
    assert (result.position.tolist(), result.cost) == ([0.7] * 4, 0)


@every_search
def test_the_callback_sees_each_iteration_and_may_end_the_search(search):
    seen = []
    result = search(sphere, LOW, HIGH, 5, callback=lambda now: seen.append(now) or now.iteration == 3)
    assert [now.iteration for now in seen] == [1, 2, 3]
    assert (seen[-1].cost, seen[-1].evaluations) == (result.cost, result.evaluations)
    assert seen[0].cost == sphere(seen[0].population).min()


@every_search
def test_nan_and_infinity_are_the_worst_costs_and_equal_bounds_fix_a_coordinate(search):
    result = search(lambda x: np.where(x[:, 0] < 0, np.nan, x[:, 0]), [-1, 3], [1, 3], 10, 20)
    assert 0 <= result.cost < 0.1
    assert result.position.tolist() == [result.cost, 3]
    hopeless = search(lambda x: np.full(len(x), np.inf), LOW, HIGH, 5, 5)
    assert hopeless.cost == np.inf
    assert ((hopeless.position >= LOW) & (hopeless.position <= HIGH)).all()


@every_search
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lower": [0, 6, 0]}, r"reversed: lower\[1\] = 6"),
        ({"lower": [0, 0]}, "vectors of one length"),
        ({"lower": [], "upper": []}, "vectors of one length"),
        ({"upper": np.inf}, "finite"),
        ({"upper": np.nan}, "finite"),
        ({"start": [9, 9, 9]}, "start must lie between"),
        ({"start": [0, 0]}, "start must have 3 coordinates"),
        ({"population": 0}, "population"),
        ({"iterations": 2.5}, "iterations"),
        ({"budget": 0}, "budget"),
        ({"cost": lambda x: x.sum()}, r"one real number for each row.*shape \(\)"),
        ({"cost": lambda x: x[:, :1]}, r"shape \(30, 1\)"),
        ({"cost": lambda x: None}, "NoneType"),
        ({"cost": lambda x: x[:, 0] * 1j}, "complex"),
        ({"cost": lambda x: x[:, 0] * np.nan}, "NaN"),
        ({"cost": lambda x: x[:, 0] * np.nan, "population": 1}, "NaN"),
    ],
)
def test_bad_input_is_named(search, change, message):
    with pytest.raises(ValueError, match=message):
        search(**{"cost": sphere, "lower": LOW, "upper": HIGH} | change)


def test_the_landscapes():
    x = np.array([[0.5, -1, 2]])
    values = [landscape.function(x)[0] for landscape in LANDSCAPES.values()]
    np.testing.assert_allclose(values, [5.25, rosen(x[0]), 25.25, 5.97203, 0.73164], rtol=1e-5)
    for landscape in LANDSCAPES.values():
        assert landscape.function(np.full((1, 30), landscape.optimum))[0] < 1e-15
        assert np.abs(landscape.shift(30) + landscape.optimum).max() < landscape.bound


@pytest.mark.parametrize(
    ("name", "shifted", "seeds", "ranges"),
    [
        ("sphere", False, 30, {"hho": (0, 1e-96), "eo": (1e-44, 1e-40), "mfo": (0.5, 50)}),
        ("sphere", True, 9, {"hho": (20, 70), "eo": (3e-3, 0.1), "mfo": (10, 2e4)}),
        ("rosenbrock", False, 5, {"hho": (1e-4, 0.06), "eo": (25, 25.8), "mfo": (100, 1e5)}),
        ("rastrigin", False, 5, {"hho": (0, 0), "eo": (0, 0), "mfo": (100, 200)}),
        ("ackley", False, 5, {"hho": (0, 1e-15), "eo": (2e-15, 2e-14), "mfo": (1, 20)}),
        ("griewank", False, 5, {"hho": (0, 0), "eo": (0, 0), "mfo": (0.5, 100)}),
    ],
)
def test_median_costs_in_30_dimensions_are_those_of_the_authors_methods(name, shifted, seeds, ranges):
    landscape = LANDSCAPES[name]
    shift, upper = shifted * landscape.shift(30), np.full(30, landscape.bound)
    for method, (low, high) in ranges.items():
        runs = [
            SEARCHES[method](lambda x: landscape.function(x - shift), -upper, upper, seed=s)
            for s in range(seeds)
        ]
        assert low <= np.median([run.cost for run in runs]) <= high, method
