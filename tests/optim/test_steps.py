"""Single moves of MFO, EO and HHO, against values worked out by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optim import SEARCHES, SGD, Adam, AdamW, Integer, blind_hawks, eo, hho, mfo, random_search, tune
from scratchnet import Tensor, use


def test_the_flames_dwindle_to_one_and_halves_round_up():
    assert [mfo.flame_count(30, l, 100) for l in (1, 50, 100)] == [30, 16, 1]  # 29.71, 15.5, 1
    assert mfo.flame_count(4, 1, 2) == 3  # 2.5


def test_a_surplus_moth_measures_to_its_own_flame_and_circles_the_last():
    moths, flames = np.array([[1.0, 1], [5, 5], [2, 9]]), np.array([[3.0, 0], [4, 8], [7, 6]])
    t = np.array([[0, -0.5], [1, 0.25], [0, -1]], np.float32)
    moths = mfo.fly(moths, flames, 2, mfo.spiral(t))
    assert_allclose(moths, [[2 + 3, -0.60653], [2.71828 + 4, 8], [5 + 4, 3 * 0.36788 + 8]], atol=1e-5)


def test_the_pool_drops_what_it_displaces_and_ignores_ties():
    pool, costs = np.zeros((5, 1)), np.full(4, np.inf)
    eo.update_pool(pool, costs, np.array([[10.0], [20], [30], [40], [50]]), np.array([5.0, 3, 3, 4, 9]))
    assert costs.tolist() == [3, 4, 9, np.inf]
    assert pool.ravel().tolist() == [20, 40, 50, 0, 27.5]


def test_a_particle_goes_back_only_if_it_got_worse():
    C, memory, costs = np.array([[1.0], [2], [3]]), np.array([[7.0], [8], [9]]), np.full(3, 5.0)
    eo.remember(C, np.array([4.0, 5, 6]), memory, costs)
    assert C.ravel().tolist() == memory.ravel().tolist() == [1, 2, 9]
    assert costs.tolist() == [4, 5, 5]


def test_a_particle_settles():
    """With λτ = ln 2, F is -1 for r > 0.5 and 1 below. The first has g = 0.2, so G = -0.2 (3 - 2)."""
    C, pool = np.full((2, 2), 4.0), np.array([[0.0, 0], [3, 3], [0, 0], [0, 0], [1, 1]])
    r, draws = np.array([[0.9, 0.1], [0.9, 0.1]]), np.array([[0.3, 0.4, 0.5], [0.9, 0.4, 0.49]])
    C = eo.settle(C, pool, 2 * math.log(2), np.full((2, 2), 0.5), r, draws)
    assert_allclose(C, [[3 - 1 - 0.2 * 2 / 0.5, 3 + 1], [1 - 3, 1 + 3]])


@pytest.mark.parametrize(
    ("E", "q", "expected", "dives"),
    [
        (1.0, 0.4, 6 - 0.5 * abs(6 - 0.5 * 4), False),
        (-1.5, 0.5, (1 - 5) - 0.5 * (-10 + 0.25 * 30), False),
        (0.5, 0.5, (1 - 4) - 0.5 * abs(1.5 - 4), False),
        (-0.25, 0.9, 1 + 0.25 * 3, False),
        (-0.75, 0.4, 1 + 0.75 * abs(1.5 - 4), True),
        (0.25, 0.4, 1 - 0.25 * abs(1.5 - 5), True),
    ],
)
def test_the_six_moves_of_a_hawk(E, q, expected, dives):
    """The hawk is at 4, the other at 6 and the rabbit at 1, in [-10, 20]. J = 1.5, r1 = 0.5 and r2 = 0.25."""
    X, total, Y = np.array([[6.0], [4.0]]), np.array([10.0]), np.empty(1)
    draws = np.tile([(E / 2 + 1) / 2, 0.25, q, 0, 0.5, 0.25], (2, 1))
    diver = hho.hunt(X, 1, total, np.ones(1), 2.0, draws, np.array([-10.0]), np.array([20.0]), Y)
    assert (Y[0], diver) == (expected, 1 if dives else -1)
    assert X.ravel().tolist() == [6, 4 if dives else expected]
    assert total[0] == X.sum()


def test_a_levy_flight():
    Y = np.ones(2)
    hho.add_levy_flight(Y, np.array([0.5, 1]), np.array([[2.0, -1], [-8, 1]]))
    assert_allclose(Y, [1 + 0.6965745 / 4, 1 - 0.6965745], rtol=1e-6)


def test_blind_hawks_move_alike_whatever_the_cost():
    flocks = [[], []]
    for sign, seen in zip((1, -1), flocks, strict=True):
        blind_hawks(lambda x, s=sign: s * x[:, 0], [-9, -9], 9, 1, 4, callback=lambda p, s=seen: s.append(p))
    assert_allclose(*([progress.population for progress in seen] for seen in flocks))
    rng = np.random.default_rng(0)
    A, (v1, v2, r1, r2) = rng.uniform(-9, 9, 2), 1 - rng.random(4)
    moved = 2 * v2 * A + (1 - v1) / v1 * 2 * (2 * r1 - 1) * abs(2 * r2 * A - A)
    assert_allclose(flocks[0][1].population[0], moved.clip(-9, 9))


@pytest.mark.parametrize(
    ("method", "rule", "stay"),
    [
        ("mfo", mfo.fly, lambda M, *_: M),
        ("eo", eo.settle, lambda C, *_: C),
        ("hho", hho.hunt, lambda *_: -1),
    ],
)
def test_your_own_update_rule_moves_the_population(method, rule, stay):
    with use(rule, stay):
        history = SEARCHES[method](lambda x: x[:, 0] ** 2, -5, 5, 4, 20).history
    assert history[-1] == history[0] > SEARCHES[method](lambda x: x[:, 0] ** 2, -5, 5, 4, 20).cost


def test_a_rule_that_forgets_to_return_is_an_error():
    with use(mfo.fly, lambda *_: None), pytest.raises(TypeError):
        mfo.moth_flame(lambda x: x[:, 0], -5, 5)


def test_tuning_runs_your_own_search():
    def trials(method):
        return tune(lambda settings: settings["k"], {"k": Integer(1, 999)}, method=method).trials

    with use(eo.equilibrium, random_search):
        replaced = trials("eo")
    assert replaced == trials("random") != trials("eo")


@pytest.mark.parametrize(("kind", "rule"), [(SGD, SGD.update), (Adam, Adam.update), (AdamW, Adam.update)])
def test_your_own_gradient_step(kind, rule):
    w = Tensor([4.0], requires_grad=True)
    (w * w).sum().backward()
    with use(rule, lambda self, w, g, state, lr, t: np.add(w, lr * g, out=w)):
        kind([w], lr=0.5).step()
    assert w.item() == 8
