"""Reads from a set of variables where spans are to go: Langfuse, an OTLP collector, or both."""

import base64
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from onceward.errors import config_error

LANGFUSE = ("LANGFUSE_", "TRACING_ENABLED")
COLLECTOR = ("OTEL_",)
"""How the names of each kind of destination's variables begin."""

_LANGFUSE_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Destination(NamedTuple):
    """An OTLP/HTTP endpoint, and the headers to send to it."""

    url: str
    headers: tuple[tuple[str, str], ...] = ()


def destinations_in(env: Mapping[str, str]) -> tuple[Destination, ...]:
    """Return the configured destinations. Raises an OncewardError if Langfuse lacks a setting."""
    found = []
    if (url := collector_url(env)) and _setting(env, "OTEL_TRACES_EXPORTER") != "none":
        found.append(Destination(url, tuple(collector_headers(env).items())))
    if _setting(env, "TRACING_ENABLED") == "true" and any(map(env.get, _LANGFUSE_KEYS)):
        found.append(_langfuse(env))
    return () if is_off(env) else tuple(found)


def is_off(env: Mapping[str, str]) -> bool:
    return (
        _setting(env, "TRACING_ENABLED") == "false" or _setting(env, "OTEL_SDK_DISABLED") == "true"
    )


def captures_content(env: Mapping[str, str]) -> bool:
    """Return whether the runtime's own spans are to hold messages, arguments and results."""
    wanted = _setting(env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return wanted in ("true", "span_only")


def service_name(env: Mapping[str, str]) -> str:
    return env.get("OTEL_SERVICE_NAME") or "onceward"


def collector_url(env: Mapping[str, str]) -> str:
    base = env.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip().rstrip("/")
    return env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base}/v1/traces")


def collector_headers(env: Mapping[str, str]) -> dict[str, str]:
    text = env.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or env.get("OTEL_EXPORTER_OTLP_HEADERS", "")
    pairs = (pair.partition("=") for pair in text.split(",") if "=" in pair)
    return {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}


def _langfuse(env: Mapping[str, str]) -> Destination:
    given = {name: env.get(name) for name in _LANGFUSE_KEYS}
    given["LANGFUSE_HOST"] = env.get("LANGFUSE_HOST") or env.get("LANGFUSE_BASE_URL")
    if missing := [name for name, value in given.items() if not value]:
        raise config_error([f"Tracing to Langfuse also needs {' and '.join(missing)}."])
    public, secret, host = (str(value).strip() for value in given.values())
    basic = base64.b64encode(f"{public}:{secret}".encode()).decode()
    headers = ("authorization", f"Basic {basic}"), ("x-langfuse-ingestion-version", "4")
    return Destination(f"{host.rstrip('/')}/api/public/otel/v1/traces", headers)


def _setting(env: Mapping[str, str], name: str) -> str:
    return env.get(name, "").strip().lower()
