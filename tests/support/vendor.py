"""A stand-in for the model vendors, on every wire, streamed or not. It refuses what they refuse."""

import hashlib
import json
import re

from tests.support import wires
from tests.support.model_server import call, says, sse, whole

URL_VARIABLES = {
    "OPENAI_BASE_URL",
    "AZURE_OPENAI_ENDPOINT",
    "ANTHROPIC_BASE_URL",
    "GOOGLE_GEMINI_BASE_URL",
    *(f"{name}_BASE_URL" for name in ("OPENROUTER", "GROQ", "DEEPSEEK", "MISTRAL", "VLLM")),
}


def refusal(message, status=400, **fields):
    return whole({"error": {"message": message, **fields}}, status)


class Vendor:
    """Answers each request with the next of `plan`: text, `(tool, arguments)`, or a function of the
    request that gives either. Each rule is a function from a request to a refusal or None."""

    def __init__(self, server, *rules):
        self.server, self.rules, self.plan, self.refused = server, list(rules), [], []
        self.otherwise = "Done."
        self.env = dict.fromkeys(URL_VARIABLES, server.url)
        server.otherwise = self

    @property
    def accepted(self):
        refused = set(map(id, self.refused))
        return [request for request in self.server.requests if id(request) not in refused]

    def __call__(self, request):
        if refused := next(filter(None, (rule(request) for rule in self.rules)), None):
            self.refused.append(request)
            return refused
        step = self.plan.pop(0) if self.plan else self.otherwise
        step = step(request) if callable(step) else step
        text, tool, arguments = (step, None, None) if isinstance(step, str) else ("", *step)
        wire = {"completions": _chat, "responses": _responses, "messages": _messages}
        answer = wire.get(request.path.partition("?")[0].rpartition("/")[2], _gemini)
        return answer(request, text, tool, arguments, f"id{len(self.server.requests)}")


def _chat(request, text, tool, arguments, id):
    return says(text, *[call(tool, arguments, id)] if tool else ())


def _responses(request, text, tool, arguments, id):
    made = {
        "type": "function_call",
        "call_id": id,
        "name": tool,
        "arguments": json.dumps(arguments),
    }
    reasoning = {"type": "reasoning", "id": f"rs_{id}", "summary": [], "encrypted_content": id}
    body = wires.response(reasoning, made if tool else wires.output_text(text))
    piece = {"type": "response.output_text.delta", "delta": text}
    done = {"type": "response.completed", "response": body}
    return sse(piece, done) if request.body["stream"] else whole(body)


def _messages(request, text, tool, arguments, id):
    body = request.body
    thought = {"type": "thinking", "thinking": "", "signature": _signature(body, body["messages"])}
    made = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
    said = made if tool else {"type": "text", "text": text}
    message = wires.anthropic_message(thought, said, stop="tool_use" if tool else "end_turn")
    return sse(*wires.anthropic_events(message, 500)) if body["stream"] else whole(message)


def _gemini(request, text, tool, arguments, id):
    part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": text}
    return (sse if "alt=sse" in request.path else whole)(wires.gemini_reply(part))


def _signature(body, messages):
    system = body.get("system")
    prefix = [
        system[0]["text"] if isinstance(system, list) else system,
        body.get("tools"),
        messages,
    ]
    return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()


def thinking_in(request):
    blocks = (block for message in request.body["messages"] for block in message["content"])
    return [block["signature"] for block in blocks if block["type"] == "thinking"]


def binds_thinking(request):
    """A block must follow exactly what it followed when it was made, earlier blocks included."""
    messages = request.body["messages"]
    for position, message in enumerate(messages):
        for block in (each for each in message["content"] if each["type"] == "thinking"):
            if block["signature"] != _signature(request.body, messages[:position]):
                where = f"messages.{position}.content.0"
                return refusal(f"{where}: Invalid `signature` in `thinking` block.")
    return None


def no_tools_on_chat(request):
    return (
        "completions" in request.path
        and "tools" in request.body
        and refusal(
            "Function tools with reasoning_effort are not supported for this model in "
            "/v1/chat/completions. To use function tools, use /v1/responses."
        )
    )


def refuses(field, message):
    return lambda request: f'"{field}"'.encode() in request.raw and refusal(message)


def plain_input_names(request):
    schemas = (
        tool.get("input_schema") or tool["function"]["parameters"] for tool in request.body["tools"]
    )
    return not all(
        re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII)
        for each in schemas
        for name in each["properties"]
    ) and refusal("Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")


def needs_reasoning_content(request):
    calling = (message for message in request.body["messages"] if message.get("tool_calls"))
    return any("reasoning_content" not in message for message in calling) and refusal(
        "The `reasoning_content` in the thinking mode must be passed back to the API."
    )


def window(tokens, message="prompt is too long: {used} tokens > {tokens} maximum", status=400):
    def rule(request):
        used = len(request.raw) // 4
        return used > tokens and refusal(message.format(used=used, tokens=tokens), status)

    return rule
