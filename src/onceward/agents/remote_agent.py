"""A worker that runs in another service, which is reached through the Execute API.

When the other service asks for a confirmation, the worker calls a local tool that needs approval.
So the user of this app is asked, and the approval is recorded in this app's ledger.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from onceward._base.json_values import Json, digest, dumps
from onceward.context import current
from onceward.definition.rules import Retry
from onceward.definition.specs import EffectClass, Parsed, ToolSpec
from onceward.errors import ErrorCode, ToolError, ToolFault
from onceward.ledger.moves import NOT_DONE
from onceward.llm.calls import read_arguments, tool_call, tool_calls
from onceward.result_text import beyond_preview
from onceward.session.model_history import opens_exchange
from onceward.tools.http.message import HttpRequest
from onceward.tools.http.operation import Operation


@dataclass(frozen=True)
class RemoteAgent:
    """Takes a worker's history, and returns the other service's answer as its next message."""

    name: str
    url: str
    key: str | None = field(repr=False)
    timeout: float

    @property
    def approval(self) -> ToolSpec:
        """The tool that passes the user's approval on to the other service."""
        return ToolSpec(
            name=f"{self.name}_approval",
            title=f"this action of {self.name}",
            description=f"Approve an action that {self.name} has proposed.",
            input_schema={"type": "object", "required": ["id", "preview"]},
            effect=EffectClass.SIDE_EFFECT,
            retry=Retry(idempotent=True),  # a repeated confirmation replays the first result
            timeout=self.timeout + 1,
            prepare=_preview,
            run=self._approve,
            parse=_parse_approval,
            target=self.url,
            secrets=(self.key,) if self.key else (),
        )

    async def __call__(self, messages: list[Json]) -> Json:
        last = messages[-1]
        if last["role"] != "tool":
            said = next(m for m in reversed(messages) if opens_exchange(m))["content"]
            step = digest(current.get().request.request_id, len(messages))
            reply = await self._ask({"type": "text", "content": said}, step)
        elif last["metadata"]["is_error"]:
            reply = {"text": last["content"]}
        elif last["metadata"].get("state") != "declined":
            reply = _kept_summary(last["content"])
        else:  # the user declined, and the other service must be told
            id = read_arguments(tool_calls(messages[-2])[0])["id"]
            reply = await self._ask({"type": "confirmation", "id": id, "approve": False})
        if question := reply.get("question"):
            calls = [tool_call("", self.approval.name, dumps(question))]
            return {"role": "assistant", "content": "", "metadata": {"tool_calls": calls}}
        return {"role": "assistant", "content": reply["text"] or "Done.", "metadata": {}}

    async def _approve(self, arguments: Json) -> Json:
        """Send an approval. Raise ToolError if the action did not run, or ToolFault if unsure."""
        reply = await self._send({"type": "confirmation", "id": arguments["id"], "approve": True})
        result, summary = reply.get("result") or {}, _summary(reply)
        state = next(
            (e["state"] for e in result.get("effects", ()) if e["id"] == arguments["id"]), None
        )
        error = result.get("error") or {}
        if error.get("code") == "CONFIRMATION_STALE":  # its details give a started action's state
            state = state or (error.get("details") or {}).get("state", "expired")
        if state == "succeeded":
            return summary
        # An action that waits for the other service's staff may still run, so it counts as unknown.
        raise (ToolError if state in NOT_DONE else ToolFault)(summary["text"])

    async def _ask(self, item: Json, step: str | None = None) -> Json:
        """Send a message or a refusal. The other service may act on either without an approval."""
        try:
            return _summary(await self._send(item, step))
        except ToolError:
            raise
        except ToolFault as fault:
            message = f"{fault} It is not known whether it acted on the request."
            raise ToolFault(message, diagnosis=fault.diagnosis) from None

    async def _send(self, item: Json, step: str | None = None) -> Json:
        from onceward._base import http_pool
        from onceward.tools.http.exchange import exchange

        request = current.get().request
        names = {"sessionReference": request.session_uid, "userReference": request.user_id}
        identity = [{"type": kind, "value": value} for kind, value in names.items() if value]
        headers = {
            "content-type": "application/json",
            "x-api-key": self.key,
            "idempotency-key": step,
        }
        body = orjson.dumps(
            {"sessionIdentity": identity, "input": [item], "metadata": request.metadata}
        )
        message = HttpRequest(
            self.url, {name: value for name, value in headers.items() if value}, body
        )
        operation = Operation(method="POST", url=self.url, timeout_ms=round(self.timeout * 1000))
        client = await http_pool.client(fresh=True)
        try:
            reply: Json = await exchange(client, operation, message, is_read_only=False, private=())
        except ToolFault as fault:
            if fault.code is not ErrorCode.TOOL_OUTPUT_INVALID:
                raise
            # Every result of the Execute API comes as a 200, so only the body proves a success.
            raise ToolFault(f"The reply of {self.name} could not be read: {fault}") from None
        return reply


def _parse_approval(arguments: Json) -> Parsed:
    """Show only the preview, since the arguments merely carry the other service's question."""
    return Parsed(arguments, {}, arguments["preview"])


async def _preview(arguments: Json) -> Json:
    preview: Json = arguments["preview"]
    return preview


def _kept_summary(content: str) -> Json:
    """Return the summary that an approval's result holds, or the text that a guardrail left."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(kept := orjson.loads(content), dict) and "text" in kept:
            return kept
    return {"text": content}


def _summary(reply: Json) -> Json:
    """Return the text of the other service's reply, and the confirmation it asks for, if any."""
    text = "\n".join(item["content"] for item in reply["output"] if item["type"] == "text")
    result = reply.get("result") or {}
    if not (asked := result.get("confirmation")):
        return {"text": text}
    preview = {"action": result["tool"], **asked["preview"]}
    # The text is not shown beside a question, so all that the user must know goes in the preview.
    more = {
        "arguments": beyond_preview(asked["preview"], asked.get("arguments") or {}),
        "warnings": [
            *(notice["text"] for notice in result.get("notices", ())),
            *asked.get("warnings", ()),
        ],
    }
    preview |= {name: value for name, value in more.items() if value}
    return {"text": text, "question": {"id": asked["id"], "preview": preview}}
