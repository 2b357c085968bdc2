"""The dispatcher, on a toy algorithm whose result says which code ran."""

import pickle
import threading

import pytest

from scratchnet import dispatch, ops, reference_mode, use
from scratchnet.dispatch import accelerates, definition
from scratchnet.kernels.threads import ThreadPool, in_threads


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(dispatch, "registry", {})

    @definition
    def inner(n=0):
        return "definition"

    @definition
    def outer():
        return f"definition of {inner()}"

    accelerates(inner, when=lambda n=0: n > 100)(lambda n: "fast for large")
    accelerates(inner, when=lambda n=0: n >= 0)(lambda n=0: "fast")
    accelerates(outer, fused=True)(lambda: "fused")
    return inner, outer


def test_the_first_fast_path_that_accepts_the_arguments_runs(toy):
    inner, _ = toy
    assert [inner(n=101), inner(1), inner(-1)] == ["fast for large", "fast", "definition"]


def test_reference_mode_selects_every_definition_until_its_block_ends(toy):
    _, outer = toy
    with reference_mode():
        assert outer() == "definition of definition"
    assert outer() == "fused"


def test_a_replacement_wins_in_either_mode_and_no_fusion_bypasses_it(toy):
    inner, outer = toy
    with use(inner, lambda: "mine"):
        assert outer() == "definition of mine"
        with reference_mode():
            assert outer() == "definition of mine"


def test_a_replacement_can_call_the_library(toy):
    inner, _ = toy
    with use(inner, lambda n: f"mine around {inner(n)}"):
        assert [inner(1), inner(-1)] == ["mine around fast", "mine around definition"]


def test_blocks_nest_and_end_with_an_error(toy):
    inner, _ = toy
    with use(inner, lambda: "first"):
        with pytest.raises(ZeroDivisionError), use(inner, lambda: 1 / 0):
            inner()
        assert inner() == "first"
    assert inner() == "fast"


def test_a_decorated_function_adds_to_its_callers_mode_at_every_call(toy):
    inner, outer = toy
    decorated = reference_mode()(outer)
    assert decorated() == "definition of definition"
    with use(inner, lambda: "mine"):
        assert decorated() == "definition of mine"


def test_threads_keep_their_own_modes(toy):
    inner, _ = toy
    all_inside, seen = threading.Barrier(3, timeout=60), {}

    def work(name, block):
        with block:
            all_inside.wait()
            seen[name] = inner()
            all_inside.wait()

    blocks = {"a": use(inner, lambda: "a"), "b": use(inner, lambda: "b"), "definition": reference_mode()}
    threads = [threading.Thread(target=work, args=item) for item in blocks.items()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == {name: name for name in blocks}
    assert inner() == "fast"


def test_the_librarys_threads_take_the_callers_mode(toy):
    inner, _ = toy
    with ThreadPool(2) as pool:
        with reference_mode():
            assert set(pool.map(inner, range(8))) == {"definition"}
            assert set(in_threads(inner, range(8), work=1e12)) == {"definition"}
        assert set(pool.map(inner, range(8))) == {"fast"}


def test_use_names_what_it_cannot_replace():
    with pytest.raises(ValueError, match="len is not marked"):
        use(len, abs)
    with pytest.raises(ValueError, match="'relu' is not marked"):
        use("relu", abs)
    with pytest.raises(TypeError, match="relu must be a function"):
        use(ops.relu, 3)


def test_an_algorithm_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(ops.relu)) is ops.relu
