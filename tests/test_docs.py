"""The code in the README and the manual runs as it is printed, each page as one script."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from PIL import Image

from scratchnet.data import make_phantoms

ROOT = Path(__file__).parents[1]
CODE = {
    page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the pages expect a reader to have."""
    monkeypatch.chdir(tmp_path)
    for folder in ("runs/RUN", "new_scans"):
        Path(folder).mkdir(parents=True)
    shutil.copy(ROOT / "tests/study/fixtures/figshare_knn_format_1.npz", "runs/RUN/model.npz")
    for name in ("scan.png", "new_scans/a.png"):
        Image.fromarray(make_phantoms(patients=1, slices=1, size=64).images[0]).save(name)


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", [page for page, code in CODE.items() if code])
def test_a_page_runs_to_its_end(page):
    if "import torch" in CODE[page]:
        pytest.importorskip("torch")
    Path("page.py").write_text(CODE[page] + "\nfinished = True\n", encoding="utf-8")
    assert runpy.run_path("page.py", run_name="__main__")["finished"]


def test_the_readme_lists_every_page():
    listed = re.findall(r"]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert set(listed) == CODE.keys() - {"README.md"}
