"""MkDocs hooks that let the same Markdown work in a checkout and on the site.

The README becomes the home page. Each file outside docs/ that a page links to, such as an example,
gets a page that shows it.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
RELATIVE_LINK = re.compile(r"(?<=\]\()[^:)#]+(?=[)#])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the home page, and a page for each linked file that is outside docs/."""
    readme = ROOT / "README.md"
    files.append(File.generated(config, "index.md", content=readme.read_text("utf-8")))
    linked = {
        (page.parent / link).resolve()
        for page in (readme, *DOCS.rglob("*.md"))
        for link in RELATIVE_LINK.findall(page.read_text("utf-8"))
    }
    for path in linked - {readme}:
        if path.is_file() and DOCS not in path.parents:
            uri, hidden = str(_place_on_site(path).relative_to(DOCS)), InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, uri, content=_listing(path), inclusion=hidden))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each relative link at its target's place on the site."""
    if page.file.src_uri.startswith("source/"):
        return markdown
    here = (DOCS / page.file.src_uri).parent
    written_in = ROOT if page.is_homepage else here

    def moved(link: re.Match[str]) -> str:
        return os.path.relpath(_place_on_site((written_in / link[0]).resolve()), here)

    return RELATIVE_LINK.sub(moved, markdown)


def _place_on_site(path: Path) -> Path:
    if path == ROOT / "README.md":
        return DOCS / "index.md"
    return path if DOCS in path.parents else DOCS / f"source/{path.relative_to(ROOT)}.md"


def _listing(path: Path) -> str:
    code = f"````{path.suffix[1:]}\n{path.read_text('utf-8')}````"
    return f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT)}\n\n{code}\n"
