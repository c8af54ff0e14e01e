"""The tool library: the built-in tools, and those of `config.yml` files."""

from collections.abc import Iterable

from onceward.app.tool import Tool, ToolType
from onceward.config.document import Document
from onceward.config.loader import entries_of
from onceward.config.schema import ToolEntry
from onceward.tools.builtin import BUILT_IN
from onceward.tools.http.operation import Defaults
from onceward.tools.http.urls import is_path, joined


def library_of(documents: Iterable[Document]) -> dict[str, Tool]:
    """Return the library's tools by name. Of two tools with the same name, the later is kept."""
    tools = {
        name: Tool(name=name, type=ToolType.LIBRARY, effect="read-only").run_by(function)
        for name, function in BUILT_IN.items()
    }
    for document in documents:
        entries, defaults = entries_of(document)
        tools |= {entry.id: _custom(entry, defaults) for entry in entries}
    return tools


def _custom(entry: ToolEntry, defaults: Defaults | None) -> Tool:
    """Return an entry as a tool with the file's defaults applied, so a saved app needs no file."""
    if not (request := entry.request):
        return Tool(**dict(entry.declaration()), type=ToolType.SAGA)
    if defaults:
        url = joined(defaults.base_url, request.url) if is_path(request.url) else request.url
        request = request.model_copy(update={"url": url, "auth": request.auth or defaults.auth})
    return Tool(**dict(entry.declaration()), type=ToolType.CUSTOM, request=request)
