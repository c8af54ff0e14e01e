"""Chooses where spans are sent: Langfuse, an OTLP collector, or the host's tracer provider.

If none of these is configured, tracing is off.
"""

import asyncio
import base64
import os
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from onceward._base.threads import in_thread
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import config_error, missing_extra
from onceward.tracing.spans import Trace

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Tracer

EXPORT_TIMEOUT = 2.0
"""The seconds allowed for one export, and the longest that a dead collector delays `dispose`."""

_LANGFUSE_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Destination(NamedTuple):
    """An OTLP/HTTP endpoint, and the headers to send to it."""

    url: str
    headers: tuple[tuple[str, str], ...] = ()


class Tracing:
    """The tracing set-up of one runtime.

    Args:
        env: The environment variables to read: `TRACING_ENABLED`, `LANGFUSE_*` and `OTEL_*`.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def check(self) -> None:
        """Check the settings at start-up, so that spans are not lost silently later.

        Raises:
            OncewardError: The Langfuse settings are incomplete, or a destination is configured and
                the `tracing` extra is not installed.
        """
        if self._destinations() and not _is_installed():
            raise missing_extra("Tracing", "tracing")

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
        wanted = self._setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        return Trace(self.tracer, scope, definition, call, wanted in ("true", "span_only"))

    async def flush(self) -> None:
        """Send the spans buffered for our own destinations, waiting at most `EXPORT_TIMEOUT`."""
        if provider := vars(self).get("_provider"):
            await asyncio.wait([in_thread(provider.force_flush)], timeout=EXPORT_TIMEOUT)

    @cached_property
    def tracer(self) -> "Tracer | None":
        """The tracer for the configured destinations, or else the host's tracer, or else None."""
        if self._provider:
            return self._provider.get_tracer("onceward")
        if self._is_off or "opentelemetry.sdk.trace" not in sys.modules:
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
        destinations = self._destinations()
        service = self._env.get("OTEL_SERVICE_NAME") or "onceward"
        return _provider_for(destinations, service) if destinations and _is_installed() else None

    @property
    def _is_off(self) -> bool:
        return (
            self._setting("TRACING_ENABLED") == "false"
            or self._setting("OTEL_SDK_DISABLED") == "true"
        )

    def _destinations(self) -> tuple[Destination, ...]:
        env, found = self._env, []
        if (url := _collector_url(env)) and self._setting("OTEL_TRACES_EXPORTER") != "none":
            found.append(self._collector(url))
        if self._setting("TRACING_ENABLED") == "true" and any(map(env.get, _LANGFUSE_KEYS)):
            found.append(self._langfuse())
        return () if self._is_off else tuple(found)

    def _collector(self, url: str) -> Destination:
        """Return the destination for an OTLP collector.

        If the process's environment names a different collector, the headers in that environment
        are meant for that collector, so they are blanked here.
        """
        process_url = _collector_url(os.environ)
        blanked = _without_process_headers() if process_url and process_url != url else {}
        return Destination(url, tuple((blanked | _collector_headers(self._env)).items()))

    def _langfuse(self) -> Destination:
        given = {name: self._env.get(name) for name in _LANGFUSE_KEYS}
        given["LANGFUSE_HOST"] = self._env.get("LANGFUSE_HOST") or self._env.get(
            "LANGFUSE_BASE_URL"
        )
        if missing := [name for name, value in given.items() if not value]:
            raise config_error([f"Tracing to Langfuse also needs {' and '.join(missing)}."])
        public, secret, host = (str(value).strip() for value in given.values())
        basic = base64.b64encode(f"{public}:{secret}".encode()).decode()
        own = {"authorization": f"Basic {basic}", "x-langfuse-ingestion-version": "4"}
        headers = tuple((_without_process_headers() | own).items())
        return Destination(f"{host.rstrip('/')}/api/public/otel/v1/traces", headers)

    def _setting(self, name: str) -> str:
        return self._env.get(name, "").strip().lower()


def _collector_url(env: Mapping[str, str]) -> str:
    base = env.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip().rstrip("/")
    return env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base}/v1/traces")


def _collector_headers(env: Mapping[str, str]) -> dict[str, str]:
    text = env.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or env.get("OTEL_EXPORTER_OTLP_HEADERS", "")
    pairs = (pair.partition("=") for pair in text.split(",") if "=" in pair)
    return {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}


def _without_process_headers() -> dict[str, str]:
    """Return an empty value for each OTLP header that the process's environment sets.

    The exporter adds those headers to every destination unless they are overridden.
    """
    return dict.fromkeys(_collector_headers(os.environ), "")


def _is_installed() -> bool:
    try:
        return find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ModuleNotFoundError:
        return False


@cache
def _provider_for(destinations: tuple[Destination, ...], service: str) -> "TracerProvider":
    """Return a tracer provider that all runtimes with the same settings share.

    The provider is never installed as the global one, which belongs to the host application.
    """
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    for url, headers in destinations:
        exporter = OTLPSpanExporter(url, headers=dict(headers), timeout=EXPORT_TIMEOUT)
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
