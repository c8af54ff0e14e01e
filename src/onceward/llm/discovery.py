"""Finds plugin classes in modules and in the `agent_core.plugins` entry-point group."""

import importlib
import inspect
from collections.abc import Iterable, Iterator
from types import ModuleType

from onceward.llm.defaults import IO_HOOKS
from onceward.llm.errors import PluginError
from onceward.llm.registry import TOOL_HOOKS

ENTRY_POINT_GROUP = "agent_core.plugins"
_FEATURE_HOOKS = (
    "init",
    "to_native_messages",
    "from_native_messages",
    "initialize_request",
    "finalize",
    "get_completions",
    "apply_completion",
    "get_ui_elements",
)


def discover(modules: Iterable[ModuleType | str] | None) -> Iterator[tuple[str, type]]:
    """Yield each plugin with its kind, from `modules` or else from installed packages."""
    for source in _installed() if modules is None else map(_load, modules):
        for plugin in [source] if isinstance(source, type) else _classes(source):
            if kind := _kind(plugin):
                yield kind, plugin


def _load(module: ModuleType | str) -> ModuleType:
    try:
        return importlib.import_module(module) if isinstance(module, str) else module
    except ImportError as error:
        raise PluginError(f"The plugin module {module!r} cannot be imported: {error}") from error


def _installed() -> Iterator[ModuleType | type]:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            yield entry.load()
        except (ImportError, AttributeError) as error:
            raise PluginError(f"The plugin {entry.value!r} cannot be loaded: {error}") from error


def _classes(module: ModuleType) -> Iterator[type]:
    """Yield the classes with a string `name` among those in a module's `__all__`.

    Without `__all__`, look at the public classes defined in the module or its submodules.
    """
    exported = getattr(module, "__all__", None)
    for name, plugin in inspect.getmembers(module, inspect.isclass):
        own = not name.startswith("_") and f"{plugin.__module__}.".startswith(f"{module.__name__}.")
        offered = own if exported is None else name in exported
        if offered and isinstance(getattr(plugin, "name", None), str):
            yield plugin


def _kind(plugin: type) -> str | None:
    if inspect.isabstract(plugin):
        return None
    if any(hasattr(plugin, hook) for hook in IO_HOOKS):
        return "provider"
    if all(hasattr(plugin, hook) for hook in TOOL_HOOKS):
        return "tool"
    if hasattr(plugin, "process_chunk") or getattr(plugin, "kind", None) == "extension":
        return None  # an extension is registered together with its provider
    return "feature" if any(hasattr(plugin, hook) for hook in _FEATURE_HOOKS) else None
