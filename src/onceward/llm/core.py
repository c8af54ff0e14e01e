"""`AgentCore`, which holds the registered plugins and sends the caller's sessions to a model."""

import asyncio
import queue
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from onceward._base.json_values import Json
from onceward._base.threads import block_on, submit
from onceward.llm import export, pipeline
from onceward.llm.defaults import plugin_name
from onceward.llm.discovery import discover
from onceward.llm.registry import Registry
from onceward.llm.toolbox import Toolbox
from onceward.llm.types import Message, MessageRole, Reply, Session

Config = Mapping[str, Any]


class AgentCore:
    """Sends conversations to language models through plugins.

    A core holds only plugin classes. The caller keeps the sessions and passes a config with each
    call, so one core can serve any number of threads and tasks. No method changes the session that
    it is given. A new core has no plugins, so register at least one provider first.
    """

    def __init__(self) -> None:
        self._registry = Registry()

    # Plugins

    def register_provider(self, plugin_class: type, extensions: Iterable[type] = ()) -> None:
        """Register a provider. A provider with the same name is replaced.

        Args:
            plugin_class: A class with `call_api` or `stream_api`, or the `_async` form of either.
            extensions: Plugin classes that run only in requests to this provider.

        Raises:
            PluginError: A plugin is not a class, or the provider has none of those methods.
        """
        self._registry.add_provider(plugin_class, extensions)

    def register_feature(self, plugin_class: type) -> None:
        """Register a feature, which takes part in requests to every provider.

        Args:
            plugin_class: The feature's class. A feature with the same name is replaced.

        Raises:
            PluginError: `plugin_class` is not a class.
        """
        self._registry.add_feature(plugin_class)

    def register_tool(self, plugin_class: type) -> None:
        """Register a tool plugin, whose tools are offered to the model in every request.

        Args:
            plugin_class: A class with `get_tool_schemas` and `execute_tool`. A tool plugin with the
                same name is replaced.

        Raises:
            PluginError: `plugin_class` is not a class, or lacks one of those methods.
        """
        self._registry.add_tool(plugin_class)

    def discover_and_register(
        self, modules: Iterable[ModuleType | str] | None = None
    ) -> list[type]:
        """Find and register providers, features and tool plugins.

        Extensions are skipped. Pass them to `register_provider` with their provider.

        Args:
            modules: The modules to search, or their import names. By default, the entry-point group
                `agent_core.plugins` of the installed packages is searched.

        Returns:
            The classes that were registered.

        Raises:
            PluginError: A module or an entry point cannot be imported.
        """
        found = list(discover([modules] if isinstance(modules, str | ModuleType) else modules))
        for kind, plugin in found:
            getattr(self, f"register_{kind}")(plugin)
        return [plugin for _, plugin in found]

    # Sessions

    def create_session(self, session_id: str | None = None) -> Session:
        """Return an empty session whose id is `session_id`, or else a random UUID."""
        return Session(str(uuid.uuid4()) if session_id is None else session_id)

    def add_message(
        self,
        session: Session,
        role: MessageRole,
        content: str,
        metadata: Json | None = None,
        config: Config | None = None,
        *,
        multipart_content: list[Json] | None = None,
    ) -> Session:
        """Return a copy of `session` with one more message at the end.

        Args:
            session: The conversation so far.
            role: `system`, `user`, `assistant` or `tool`.
            content: The message's text.
            metadata: Extra data, such as the `tool_call_id` that a tool message answers.
            config: If given, the new session is converted to the format of this config's provider,
                to find problems early. Nothing is sent.
            multipart_content: Images and files that follow the text, as OpenAI-style parts.

        Raises:
            SessionFormatError: The message is not well formed.
            ConfigError: `config` is given, and is incomplete or invalid.
        """
        message = Message(role, content, metadata, multipart_content)
        return self._checked(replace(session, messages=[*session.messages, message]), config)

    def modify_message(
        self, session: Session, index: int, content: str, config: Config | None = None
    ) -> Session:
        """Return a copy of `session` in which one message has new text.

        The message loses its `provider_data` and `reasoning`, which belong to the old text.

        Args:
            session: The conversation to edit.
            index: The message's position. A negative index counts from the end.
            content: The new text.
            config: If given, the new session is checked as in `add_message`.

        Raises:
            IndexError: The session has no message at `index`.
            SessionFormatError: `content` is not a string.
            ConfigError: `config` is given, and is incomplete or invalid.
        """
        messages = list(session.messages)
        if not -len(messages) <= index < len(messages):
            raise IndexError(f"There is no message {index}: the session has {len(messages)}.")
        metadata = messages[index].metadata
        if metadata:  # signatures and reasoning are valid only for the old text
            metadata = {
                k: v for k, v in metadata.items() if k not in ("provider_data", "reasoning")
            }
        messages[index] = replace(messages[index], content=content, metadata=metadata)
        return self._checked(replace(session, messages=messages), config)

    def export_session(self, session: Session, format: str = "json") -> str:
        """Serialize a session to text that `import_session` can read, also in later releases.

        Args:
            session: The session to serialize.
            format: Only `json` is supported.

        Raises:
            SessionFormatError: The format is unknown, or some metadata cannot be written as JSON.
        """
        return export.export_session(session, format)

    def import_session(self, data: str | bytes, format: str = "json") -> Session:
        """Return the session that `export_session` serialized.

        Args:
            data: The exported text.
            format: Only `json` is supported.

        Raises:
            SessionFormatError: The format is unknown, or `data` is not a valid session in a format
                version that this release reads.
        """
        return export.import_session(data, format)

    def _checked(self, session: Session, config: Config | None) -> Session:
        if config is not None:
            attempt = pipeline.ModelAttempt(self._registry.select(config), config)
            attempt.translate([message.to_dict() for message in session.messages])
        return session

    # Requests

    def send_request(self, session: Session, config: Config) -> tuple[Session, Reply]:
        """Send a session to the model, and block until the reply is complete.

        Temporary failures are retried up to `config["max_retries"]` times (2 by default). Tool
        calls in the reply are not run. Pass them to `execute_tool_calls`.

        Args:
            session: The conversation to send.
            config: The request's settings, such as `provider`, `model` and `api_key`. `provider`
                may be left out if only one provider is registered.

        Returns:
            A new session that ends with the reply, and a list of the added messages as dicts.

        Raises:
            ConfigError: The config is incomplete or invalid.
            PluginError: A tool plugin's schema is malformed, or two tools have the same name.
            ProviderError: The model gave no complete reply, even after any retries.
        """
        return block_on(self._send(session, config))

    async def send_request_async(self, session: Session, config: Config) -> tuple[Session, Reply]:
        """Send a session to the model. This is the awaitable form of `send_request`."""
        return await self._send(session, config)

    def send_request_stream(self, session: Session, config: Config) -> Iterator[Json]:
        """Send a session to the model, and yield the reply as it arrives.

        The arguments and errors are those of `send_request`, but a failure is not retried once part
        of the reply has arrived. The request starts when iteration starts, and closing the iterator
        cancels the request.

        Yields:
            `{"type": "partial", "message": ...}` for each piece of the reply, and then one
            `{"type": "final", "session": ..., "messages": ...}` that holds what `send_request`
            would return.
        """
        partials: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        request = submit(self._send(session, config, partials.put))
        request.add_done_callback(lambda _: partials.put(None))
        try:
            while (partial := partials.get()) is not None:
                yield {"type": "partial", "message": partial}
            yield _final(*request.result())
        finally:
            request.cancel()

    async def send_request_stream_async(
        self, session: Session, config: Config
    ) -> AsyncIterator[Json]:
        """Yield the reply as it arrives. This is the async form of `send_request_stream`."""
        partials: asyncio.Queue[Json | None] = asyncio.Queue()
        request = asyncio.create_task(self._send(session, config, partials.put_nowait))
        request.add_done_callback(lambda _: partials.put_nowait(None))
        try:
            while (partial := await partials.get()) is not None:
                yield {"type": "partial", "message": partial}
            yield _final(*request.result())
        finally:
            request.cancel()

    async def _send(
        self, session: Session, config: Config, on_partial: pipeline.OnPartial | None = None
    ) -> tuple[Session, Reply]:
        messages = [message.to_dict() for message in session.messages]
        reply = await pipeline.send(self._registry.select(config), messages, config, on_partial)
        extended = replace(session, messages=[*session.messages, *map(Message.from_dict, reply)])
        return extended, Reply(reply)

    # Tools

    def get_tool_schemas(self, config: Config) -> list[Json]:
        """Return the schemas of the registered tools, in OpenAI's function format.

        Args:
            config: The settings to initialize the tool plugins with.

        Raises:
            ConfigError: The config lacks a key that a tool plugin requires.
            PluginError: A schema is malformed, or two tools have the same name.
        """
        return Toolbox(self._registry.tools, config).schemas

    def execute_tool_calls(self, tool_calls: Iterable[Json], config: Config) -> list[Json]:
        """Run tool calls one after another, with no approval step and no stored record.

        Args:
            tool_calls: The calls, as found in a reply's `metadata["tool_calls"]`.
            config: The settings to initialize the tool plugins with.

        Returns:
            One tool message for each call. An unknown tool, invalid arguments or an exception in
            the tool gives a message whose `metadata["is_error"]` is true.

        Raises:
            ConfigError: The config lacks a key that a tool plugin requires.
            PluginError: A schema is malformed, or two tools have the same name.
        """
        return block_on(self.execute_tool_calls_async(tool_calls, config))

    async def execute_tool_calls_async(
        self, tool_calls: Iterable[Json], config: Config
    ) -> list[Json]:
        """Run tool calls in order. This is the awaitable form of `execute_tool_calls`."""
        toolbox = Toolbox(self._registry.tools, config)
        return [await toolbox.execute(call) for call in tool_calls]

    # User interfaces

    def get_ui_schema(self, config: Config) -> list[Json]:
        """Describe the plugins' settings, so that a user interface can build a form for them.

        Args:
            config: The current settings. If they name a `provider`, the other providers and their
                extensions are left out.

        Returns:
            The elements from each plugin's `get_ui_elements`, with its name under `plugin`.

        Raises:
            ConfigError: The config names a provider that is not registered.
        """
        registry = self._registry
        providers = list(registry.providers.values())
        if config.get("provider") is not None:
            chosen = registry.select(config)
            providers = [(chosen.provider, chosen.extensions)]
        classes = [cls for provider, extensions in providers for cls in (provider, *extensions)]
        return [
            {**element, "plugin": plugin_name(cls)}
            for cls in (*classes, *registry.features, *registry.tools)
            if hasattr(cls, "get_ui_elements")
            for element in cls().get_ui_elements(config)
        ]

    def get_completions(self, config: Config, text: str) -> list[Json]:
        """Collect the features' suggestions for completing what a user is typing.

        Args:
            config: The settings to pass to the features.
            text: What the user has typed so far.

        Returns:
            The completions, each with its feature's name under `plugin`. A completion proposes a
            `replacement` for the text from the position `start` onwards.
        """
        return [
            {**completion, "plugin": plugin_name(cls)}
            for cls in self._registry.features
            if hasattr(cls, "get_completions")
            for completion in cls().get_completions(config, text)
        ]

    def apply_feature_completion(self, config: Config, text: str, completion: Json) -> str:
        """Expand a completion that the user has accepted.

        Args:
            config: The settings to pass to the feature.
            text: What the user has typed so far.
            completion: One of the results of `get_completions`.

        Returns:
            The snippet that replaces `text` from the completion's `start` onwards. If no feature
            expands the completion, the snippet is the completion's own `replacement`.
        """
        for cls in self._registry.features:
            is_source = completion.get("plugin") in (None, plugin_name(cls))
            if is_source and hasattr(cls, "apply_completion"):
                snippet: str = cls().apply_completion(config, text, completion)
                if snippet:
                    return snippet
        return str(completion.get("replacement", ""))


def _final(session: Session, messages: Reply) -> Json:
    return {"type": "final", "session": session, "messages": messages}
