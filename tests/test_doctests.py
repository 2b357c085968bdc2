"""The examples in the docstrings give what they show."""

import doctest
import importlib

import pytest

from tests.common import modules_that_say


@pytest.mark.parametrize("name", modules_that_say(">>> "))
def test_the_examples_of_a_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert attempted
    assert not failed
