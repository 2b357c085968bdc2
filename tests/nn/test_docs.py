import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(("page", "result"), [("layers.md", "report"), ("training.md", "masks")])
def test_the_pages_code_runs_to_its_end(page, result, tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert result in names
