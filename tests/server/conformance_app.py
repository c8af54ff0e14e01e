"""The tools that the MCP conformance suite calls, under the names that it expects."""

from agenticai_core.designtime.models import App, Tool, ToolError
from agenticai_core.runtime.sessions.request_context import Logger

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"},
}
RESULTS = {
    "test_simple_text": "Some text.",
    "test_image_content": IMAGE,
    "test_audio_content": {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    "test_embedded_resource": RESOURCE,
    "test_multiple_content_types": [{"type": "text", "text": "Both:"}, IMAGE, RESOURCE],
}
ADDRESS = {"type": "object", "properties": {"street": {"type": "string"}}}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": ADDRESS},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


async def logs():
    for step in range(3):
        await Logger("Steps").info(step)


def fails():
    raise ToolError("On purpose.")


def tool(name, function, **options):
    Tool.register(name, "For the suite.", **options)(function)
    return name


app = App(
    name="Conformance",
    tools=[
        *(tool(name, lambda name=name: RESULTS[name]) for name in RESULTS),
        tool("test_tool_with_logging", logs),
        tool("test_tool_with_progress", logs),
        tool("test_error_handling", fails),
        tool("test_elicitation", lambda message: message, effect="side-effect"),
        tool("json_schema_2020_12_tool", lambda address: address, input_schema=SCHEMA),
    ],
)
