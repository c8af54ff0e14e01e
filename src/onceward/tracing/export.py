"""Sets up the export of spans: to configured destinations, or to the host's tracer provider.

If there is neither, tracing is off.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from onceward._base.threads import in_thread
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import missing_extra
from onceward.tracing import destinations
from onceward.tracing.destinations import Destination, destinations_in, service_name
from onceward.tracing.spans import Trace

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Tracer

EXPORT_TIMEOUT = 2.0
"""The seconds allowed for one export, and the longest that a dead collector delays `dispose`."""


class Tracing:
    """The tracing set-up of one runtime.

    Args:
        env: The environment variables to read: `TRACING_ENABLED`, `LANGFUSE_*` and `OTEL_*`.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._deployment: Mapping[str, str] = {}

    def check(self) -> None:
        """Check the settings at start-up, so that spans are not lost silently later.

        Raises:
            OncewardError: The Langfuse settings are incomplete, or a destination is configured and
                the `tracing` extra is not installed.
        """
        if destinations_in(self._env) and not _is_installed():
            raise missing_extra("Tracing", "tracing")

    def add_deployment(self, env: Mapping[str, str], log: Callable[[str, str], None]) -> None:
        """Also send spans where a deployed app's variables say, under the process's address rules.

        `log` takes a level and a message about spans that were lost. Raises what `check` does.
        """
        if not (wanted := destinations_in(env)):
            return
        if not _is_installed():
            raise missing_extra("Tracing on this platform", "tracing")
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        from onceward.tracing.deployment_exporter import DeploymentExporter

        self._deployment = env
        self._provider = provider = _new_provider(
            destinations_in(self._env), service_name(self._env)
        )
        self.tracer = provider.get_tracer("onceward")
        loop = asyncio.get_running_loop()

        def report(level: str, message: str) -> None:
            loop.call_soon_threadsafe(log, level, message)

        for each in wanted:
            exporter = DeploymentExporter(each, service_name(env), EXPORT_TIMEOUT, report)
            provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))

    def begin(self, scope: TurnContext, definition: Definition, call: str) -> Trace | None:
        """Start the trace of one turn.

        Args:
            scope: The turn's context, which supplies its ids and the secrets to mask.
            definition: The app that is running.
            call: The kind of request, such as `chat`. The root span is named after it.

        Returns:
            The trace, or None if tracing is off.
        """
        if not self.tracer:
            return None
        has_content = any(map(destinations.captures_content, (self._env, self._deployment)))
        return Trace(self.tracer, scope, definition, call, has_content)

    async def flush(self) -> None:
        """Send the spans buffered for our own destinations, waiting at most `EXPORT_TIMEOUT`."""
        if provider := vars(self).get("_provider"):
            await asyncio.wait([in_thread(provider.force_flush)], timeout=EXPORT_TIMEOUT)

    async def close(self) -> None:
        """Send the buffered spans, and stop a deployment's exporters, which nothing else shares."""
        if self._deployment and self._provider:
            await asyncio.wait([in_thread(self._provider.shutdown)], timeout=EXPORT_TIMEOUT)
        else:
            await self.flush()

    @cached_property
    def tracer(self) -> "Tracer | None":
        """The tracer for the configured destinations, or else the host's tracer, or else None."""
        if self._provider:
            return self._provider.get_tracer("onceward")
        if destinations.is_off(self._env) or "opentelemetry.sdk.trace" not in sys.modules:
            return None
        from opentelemetry import trace

        host_provider = trace.get_tracer_provider()
        return (
            None
            if isinstance(host_provider, trace.ProxyTracerProvider)
            else host_provider.get_tracer("onceward")
        )

    @cached_property
    def _provider(self) -> "TracerProvider | None":
        if (wanted := destinations_in(self._env)) and _is_installed():
            return _shared_provider(wanted, service_name(self._env))
        return None


def _is_installed() -> bool:
    try:
        return find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ModuleNotFoundError:
        return False


def _new_provider(wanted: tuple[Destination, ...], service: str) -> "TracerProvider":
    """Return a tracer provider. It never becomes the global one, which belongs to the host."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    for each in wanted:
        exporter = OTLPSpanExporter(each.url, headers=_headers(each), timeout=EXPORT_TIMEOUT)
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


_shared_provider = cache(_new_provider)


def _headers(destination: Destination) -> dict[str, str]:
    """Return a destination's headers, and an empty value for each that is meant for another.

    The exporter adds the OTLP headers in the process's environment unless they are overridden.
    """
    process_url = destinations.collector_url(os.environ)
    is_langfuse = "x-langfuse-ingestion-version" in dict(destination.headers)
    is_another = is_langfuse or process_url not in ("", destination.url)
    blanked = dict.fromkeys(destinations.collector_headers(os.environ) if is_another else (), "")
    return blanked | dict(destination.headers)
