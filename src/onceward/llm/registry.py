"""Keeps the plugin classes that a core has registered, and selects those for a given config."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.llm.defaults import IO_HOOKS, plugin_name
from onceward.llm.errors import ConfigError, PluginError

TOOL_HOOKS = ("get_tool_schemas", "execute_tool")


@dataclass(frozen=True, slots=True)
class Plugins:
    """The plugin classes that take part in one request, each kind in the order in which it runs."""

    provider: type
    extensions: tuple[type, ...] = ()
    features: tuple[type, ...] = ()
    tools: tuple[type, ...] = ()


@dataclass(slots=True)
class Registry:
    """The registered plugin classes. Registering a name again replaces the earlier class."""

    providers: dict[str, tuple[type, tuple[type, ...]]] = field(default_factory=dict)
    features: tuple[type, ...] = ()
    tools: tuple[type, ...] = ()

    def add_provider(self, plugin: type, extensions: Iterable[type]) -> None:
        check_provider(plugin)
        self.providers[plugin_name(plugin)] = plugin, _by_priority(extensions)

    def add_feature(self, plugin: type) -> None:
        self.features = _by_priority([*self.features, plugin])

    def add_tool(self, plugin: type) -> None:
        _check_class(plugin)
        if missing := [hook for hook in TOOL_HOOKS if not hasattr(plugin, hook)]:
            raise PluginError(f"The tool plugin {plugin.__name__} needs {' and '.join(missing)}().")
        self.tools = _by_priority([*self.tools, plugin])

    def select(self, config: Mapping[str, Any]) -> Plugins:
        """Return the plugins for a config. Raise `ConfigError` if no provider matches it.

        `config["provider"]` is a name or a class path, and is optional with only one provider.
        """
        return Plugins(*self._provider(config.get("provider")), self.features, self.tools)

    def _provider(self, wanted: object) -> tuple[type, tuple[type, ...]]:
        if not self.providers:
            raise ConfigError("No provider is registered. Call register_provider() first.")
        if wanted is None and len(self.providers) == 1:
            return next(iter(self.providers.values()))
        if not isinstance(wanted, str):
            raise ConfigError(f"config['provider'] must name one of: {', '.join(self.providers)}.")
        if wanted in self.providers:
            return self.providers[wanted]
        if "." not in wanted:
            raise ConfigError(unknown_name("provider", wanted, self.providers))
        return self._by_class_path(wanted)

    def _by_class_path(self, path: str) -> tuple[type, tuple[type, ...]]:
        for entry in self.providers.values():
            if path == f"{entry[0].__module__}.{entry[0].__name__}":
                return entry
        try:
            named = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(
                f"{unknown_name('provider', path, self.providers)} ({error})"
            ) from None
        for entry in self.providers.values():
            if entry[0] is named:
                return entry
        raise ConfigError(f"The provider {path!r} is not registered. Call register_provider().")


def check_provider(plugin: type) -> None:
    """Raise `PluginError` unless `plugin` is a class with a hook that contacts a model."""
    _check_class(plugin)
    if not any(hasattr(plugin, hook) for hook in IO_HOOKS):
        raise PluginError(f"The provider {plugin.__name__} needs call_api() or stream_api().")


def configure(config: Mapping[str, Any], plugins: Iterable[Any]) -> Json:
    """Return a copy of `config` with the plugins' defaults filled in.

    None and the empty string count as missing. A missing required key raises `ConfigError`.
    """
    completed = dict(config)
    for plugin in plugins:
        schema = plugin.get_config_schema() if hasattr(plugin, "get_config_schema") else {}
        for key, rule in schema.items():
            if completed.get(key) not in (None, "") or not isinstance(rule, Mapping):
                continue
            if "default" in rule:
                completed[key] = rule["default"]
            elif rule.get("required"):
                name = plugin_name(type(plugin))
                raise ConfigError(f"The plugin {name!r} needs the config key {key!r}.")
    return completed


def _by_priority(plugins: Iterable[type]) -> tuple[type, ...]:
    """Keep the last plugin of each name, and sort by `priority`, lowest first."""
    latest = {plugin_name(_check_class(plugin)): plugin for plugin in plugins}
    return tuple(sorted(latest.values(), key=lambda plugin: getattr(plugin, "priority", 100)))


def _check_class(plugin: object) -> type:
    if not isinstance(plugin, type):
        raise PluginError(f"Register the plugin's class, not a {type(plugin).__name__} instance.")
    return plugin
