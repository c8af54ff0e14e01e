"""Reads the spans that a stand-in collector on loopback has received."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def langfuse(url):
    keys = {"LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    return {"TRACING_ENABLED": "true", "LANGFUSE_HOST": url, **keys}


def spans(collector):
    batches = [ExportTraceServiceRequest.FromString(each.raw) for each in collector.requests]
    scopes = [scope for b in batches for each in b.resource_spans for scope in each.scope_spans]
    return sorted(
        (s for scope in scopes for s in scope.spans), key=lambda s: s.start_time_unix_nano
    )


def attributes(span):
    return {each.key: each.value.string_value for each in span.attributes}


def tree(found, parent=b"", depth=0):
    for span in (span for span in found if span.parent_span_id == parent):
        yield f"{'  ' * depth}{span.name} ({attributes(span)['langfuse.observation.type']})"
        yield from tree(found, span.span_id, depth + 1)
