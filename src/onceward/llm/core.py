"""`AgentCore`: the registered plugins, and pure operations on the caller's sessions."""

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
    """Holds plugin classes and nothing else, so one core serves any number of threads and tasks."""

    def __init__(self) -> None:
        self._registry = Registry()

    # Plugins

    def register_provider(self, plugin_class: type, extensions: Iterable[type] = ()) -> None:
        """Add a provider, with the extensions that run only when it is chosen."""
        self._registry.add_provider(plugin_class, extensions)

    def register_feature(self, plugin_class: type) -> None:
        """Add a feature, which takes part in requests to every provider."""
        self._registry.add_feature(plugin_class)

    def register_tool(self, plugin_class: type) -> None:
        """Add a tool plugin, whose tools are offered in every request."""
        self._registry.add_tool(plugin_class)

    def discover_and_register(
        self, modules: Iterable[ModuleType | str] | None = None
    ) -> list[type]:
        """Register and return the plugins in `modules`, or else those of installed packages."""
        found = list(discover([modules] if isinstance(modules, str | ModuleType) else modules))
        for kind, plugin in found:
            getattr(self, f"register_{kind}")(plugin)
        return [plugin for _, plugin in found]

    # Sessions

    def create_session(self, session_id: str | None = None) -> Session:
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
        """Return `session` with one more message. With `config`, check that it can be sent."""
        message = Message(role, content, metadata, multipart_content)
        return self._checked(replace(session, messages=[*session.messages, message]), config)

    def modify_message(
        self, session: Session, index: int, content: str, config: Config | None = None
    ) -> Session:
        """Return `session` with other text in one message, less what its provider attached."""
        messages = list(session.messages)
        if not -len(messages) <= index < len(messages):
            raise IndexError(f"There is no message {index}: the session has {len(messages)}.")
        metadata = messages[index].metadata
        if metadata:  # signatures and reasoning vouch for the old text
            metadata = {
                k: v for k, v in metadata.items() if k not in ("provider_data", "reasoning")
            }
        messages[index] = replace(messages[index], content=content, metadata=metadata)
        return self._checked(replace(session, messages=messages), config)

    def export_session(self, session: Session, format: str = "json") -> str:
        return export.export_session(session, format)

    def import_session(self, data: str | bytes, format: str = "json") -> Session:
        return export.import_session(data, format)

    def _checked(self, session: Session, config: Config | None) -> Session:
        if config is not None:
            attempt = pipeline.ModelAttempt(self._registry.select(config), config)
            attempt.translate([message.to_dict() for message in session.messages])
        return session

    # Requests

    def send_request(self, session: Session, config: Config) -> tuple[Session, Reply]:
        """Ask the model. Return the longer session, and the messages that were added."""
        return block_on(self._send(session, config))

    async def send_request_async(self, session: Session, config: Config) -> tuple[Session, Reply]:
        return await self._send(session, config)

    def send_request_stream(self, session: Session, config: Config) -> Iterator[Json]:
        """Yield a `partial` event for each piece of the reply, then one `final` event."""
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
        longer = replace(session, messages=[*session.messages, *map(Message.from_dict, reply)])
        return longer, Reply(reply)

    # Tools

    def get_tool_schemas(self, config: Config) -> list[Json]:
        """The registered tools, in OpenAI's function form."""
        return Toolbox(self._registry.tools, config).schemas

    def execute_tool_calls(self, tool_calls: Iterable[Json], config: Config) -> list[Json]:
        """Run the calls in order. Return one tool message for each, also when it fails."""
        return block_on(self.execute_tool_calls_async(tool_calls, config))

    async def execute_tool_calls_async(
        self, tool_calls: Iterable[Json], config: Config
    ) -> list[Json]:
        toolbox = Toolbox(self._registry.tools, config)
        return [await toolbox.execute(call) for call in tool_calls]

    # User interfaces

    def get_ui_schema(self, config: Config) -> list[Json]:
        """The settings that plugins offer. With no provider named, those of every provider."""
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
        """What the features suggest for the end of `text`."""
        return [
            {**completion, "plugin": plugin_name(cls)}
            for cls in self._registry.features
            if hasattr(cls, "get_completions")
            for completion in cls().get_completions(config, text)
        ]

    def apply_feature_completion(self, config: Config, text: str, completion: Json) -> str:
        """The snippet that replaces `text` from the accepted completion's `start`."""
        for cls in self._registry.features:
            offered_it = completion.get("plugin") in (None, plugin_name(cls))
            if offered_it and hasattr(cls, "apply_completion"):
                snippet: str = cls().apply_completion(config, text, completion)
                if snippet:
                    return snippet
        return str(completion.get("replacement", ""))


def _final(session: Session, messages: Reply) -> Json:
    return {"type": "final", "session": session, "messages": messages}
