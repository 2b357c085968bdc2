"""What MkDocs needs to build a site from pages that are written to read well in the repository too."""

import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    """The README is the front page, and every source file that a page links to gets a page of its own."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    front = readme.replace("](docs/", "](").replace("](CHANGELOG.md)", "](changelog.md)")
    pages = {"index.md": front, "changelog.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")}
    for page in files.documentation_pages():
        for path in re.findall(r"]\(\.\./(\S+\.py)\)", page.content_string):
            code = (ROOT / path).read_text(encoding="utf-8")
            pages[f"source/{path}.md"] = f"# {path}\n\n````python\n{code}````\n"
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    """Formulas become MathML, which browsers draw without a script."""
    markdown = re.sub(r"]\(\.\./(\S+\.py)\)", r"](source/\1.md)", markdown)
    return re.sub(
        r"(?s)```math\n(.*?)```", lambda tex: f"<p>{convert(tex[1], display='block')}</p>", markdown
    )
