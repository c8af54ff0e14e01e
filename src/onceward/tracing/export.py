"""Where spans go: Langfuse, an OTLP collector, or the host's own provider. By default, nowhere."""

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
"""Seconds. It is also the longest that a dead collector can hold up `dispose`."""

_LANGFUSE_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Destination(NamedTuple):
    url: str
    headers: tuple[tuple[str, str], ...] = ()


class Tracing:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def check(self) -> None:
        """Refuse, at the start, settings under which spans would be lost."""
        if self._destinations() and not _is_installed():
            raise missing_extra("Tracing", "tracing")

    def begin(self, scope: TurnContext, definition: Definition, call: str) -> Trace | None:
        if not self.tracer:
            return None
        wanted = self._setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        return Trace(self.tracer, scope, definition, call, wanted in ("true", "span_only"))

    async def flush(self) -> None:
        if provider := vars(self).get("_provider"):
            await asyncio.wait([in_thread(provider.force_flush)], timeout=EXPORT_TIMEOUT)

    @cached_property
    def tracer(self) -> "Tracer | None":
        if self._provider:
            return self._provider.get_tracer("onceward")
        if self._is_off or "opentelemetry.sdk.trace" not in sys.modules:
            return None
        from opentelemetry import trace

        theirs = trace.get_tracer_provider()
        return (
            None if isinstance(theirs, trace.ProxyTracerProvider) else theirs.get_tracer("onceward")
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
        """The process's own headers are for the process's own collector, if it names one."""
        own = _collector_url(os.environ)
        blanked = _without_process_headers() if own and own != url else {}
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
    """The exporter adds the process's headers to every destination, unless they are overridden."""
    return dict.fromkeys(_collector_headers(os.environ), "")


def _is_installed() -> bool:
    try:
        return find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ModuleNotFoundError:
        return False


@cache
def _provider_for(destinations: tuple[Destination, ...], service: str) -> "TracerProvider":
    """Our own, shared by the runtimes of a process. The global one is the host's to set."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    for url, headers in destinations:
        exporter = OTLPSpanExporter(url, headers=dict(headers), timeout=EXPORT_TIMEOUT)
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
