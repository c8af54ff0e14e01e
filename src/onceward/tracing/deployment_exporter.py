"""Sends a deployed app's spans to the collector that the app's developer has named.

OpenTelemetry's own exporter will not do. It would connect to any address, and would add the
platform's own headers, client certificate and proxy to the request.
"""

from collections.abc import Callable, Sequence

import aiohttp
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from onceward._base import http_pool
from onceward._base.threads import block_on
from onceward.tracing.destinations import Destination


class DeploymentExporter(SpanExporter):
    """Posts each batch once, and calls `report` with a level and a message when that goes wrong."""

    def __init__(
        self,
        destination: Destination,
        service: str,
        timeout: float,
        report: Callable[[str, str], None],
    ) -> None:
        self._destination = destination
        self._service = service
        self._timeout = timeout
        self._report = report
        self._last_problem: str | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        batch = encode_spans(spans)
        for each in batch.resource_spans:  # what describes the platform is not for the app
            each.resource.Clear()
            each.resource.attributes.add(key="service.name").value.string_value = self._service
        problem = block_on(self._post(batch.SerializeToString()))
        if problem and problem != self._last_problem:
            self._report("WARNING", f"Spans are being lost. {problem}")
        self._last_problem = problem
        return SpanExportResult.FAILURE if problem else SpanExportResult.SUCCESS

    async def _post(self, body: bytes) -> str | None:
        url, headers = self._destination
        try:
            async with (await http_pool.client(fresh=True)).post(
                url,
                data=body,
                headers={**dict(headers), "content-type": "application/x-protobuf"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(self._timeout),
            ) as response:
                return None if response.status < 300 else f"The collector gave {response.status}."
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return http_pool.unreached("The collector", error)
