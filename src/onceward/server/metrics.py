"""Serves Prometheus metrics. Counters cover this process, and open effects the whole database."""

from collections.abc import Iterator

from fastapi import Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector

from onceward.ledger.ledger import Ledger
from onceward.results import StreamEvent

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """Counts one app's turns, model calls, tokens and tool calls."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        here = self._registry = CollectorRegistry()
        ProcessCollector(registry=here)
        self._turns = Counter("onceward_turns", "Turns", ["status", "code"], registry=here)
        self._seconds = Histogram("onceward_turn_seconds", "Time", buckets=_SECONDS, registry=here)
        self._models = Counter("onceward_model_calls", "Model calls", registry=here)
        self._tokens = Counter("onceward_tokens", "Tokens", ["direction"], registry=here)
        self._tools = Counter("onceward_tool_calls", "Tool calls", ["tool", "state"], registry=here)
        here.register(_Refusals(ledger))
        self._open = Gauge("onceward_open_effects", "Unsettled effects", ["state"], registry=here)
        self._oldest = Gauge(
            "onceward_oldest_open_effect_seconds",
            "Time since the oldest was proposed",
            ["state"],
            registry=here,
        )
        self._lag = Gauge(
            "onceward_worker_lag_seconds", "Time that the oldest due work has waited", registry=here
        )
        self._undelivered = Gauge(
            "onceward_undelivered_changes",
            "Changes that wait to be sent",
            ["target"],
            registry=here,
        )

    def record(self, event: StreamEvent) -> None:
        """Count a runtime event. A replayed result adds no time, model calls or tokens."""
        if event.type == "tool_finished":
            self._tools.labels(event.tool, event.state).inc()
        elif result := event.result:
            self._turns.labels(result.status, result.error.code if result.error else "").inc()
            if not result.replayed:
                self._seconds.observe(result.meta.duration_ms / 1000)
                self._models.inc(result.meta.model_calls)
                self._tokens.labels("input").inc(result.meta.input_tokens or 0)
                self._tokens.labels("output").inc(result.meta.output_tokens or 0)

    async def page(self) -> Response:
        """Return the metrics in Prometheus's text format."""
        by_state, lag_ms = await self._ledger.internal.backlog()
        for state, (count, age_ms) in by_state.items():
            self._open.labels(state).set(count)
            self._oldest.labels(state).set(age_ms / 1000)
        self._lag.set(lag_ms / 1000)
        for target, count in (await self._ledger.internal.undelivered()).items():
            self._undelivered.labels(target).set(count)
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)


class _Refusals(Collector):
    """Reads the ledger's own count, which also has the refusals that no turn has seen."""

    def __init__(self, ledger: Ledger) -> None:
        self._counts = ledger.internal.resources.refusals

    def collect(self) -> Iterator[CounterMetricFamily]:
        about = "Actions that a check or a limit refused"
        family = CounterMetricFamily("onceward_refused_actions", about, labels=["tool", "rule"])
        for labels, count in self._counts.copy().items():
            family.add_metric(labels, count)
        yield family
