"""The shape of the source, and the guide to it."""

import pkgutil
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

DOCS = Path(__file__).parents[1] / "docs"


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("onceward", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 200


def test_the_guide_to_the_code_names_what_is_there():
    guide = (DOCS / "development.md").read_text()
    places = re.findall(r"`([\w.]+)` in\s+\[[^]]+\]\((\.\./src/[^)]+)\)", guide)
    assert len(places) >= 15
    for name, path in places:
        module = path.removeprefix("../src/").removesuffix(".py").replace("/", ".")
        assert pkgutil.resolve_name(f"{module}:{name}")
