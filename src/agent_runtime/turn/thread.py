"""A model's view of a session. It is valid at every point: each call has exactly one result.

A call gets a stand-in result as soon as it is made, and that is replaced as the call moves on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from agent_core.calls import short_id, tool_call, tool_calls, tool_message
from agent_core.types import Json
from agent_runtime.turn.events import Call, Outcome, Question
from agent_runtime.values import dumps

AWAITING_REVIEW = "It has not run yet. It is waiting for a member of staff to approve it."
NOT_RUN = {
    "queued": "Not run yet. It is queued behind another call.",
    "interrupted": "Not run: the turn ended first.",
    "cancelled": "Not run: the user cancelled it.",
    "expired": "Not run: the user was asked, and the question expired.",
    "replaced": "Not run: a later call replaced it.",
}


@dataclass(slots=True)
class Thread:
    messages: list[Json] = field(default_factory=list)

    def say(self, text: str, attachments: Sequence[Json] = ()) -> None:
        """An attachment comes once, with the first message that brings it."""
        message: Json = {"role": "user", "content": text}
        if new := [each for each in attachments if each not in self.attachments]:
            message["attachments"] = new
        self.messages.append(message)

    @property
    def attachments(self) -> list[Json]:
        return [each for message in self.messages for each in message.get("attachments", ())]

    def withdraw(self) -> None:
        if self.messages and opens_exchange(self.messages[-1]):
            self.messages.pop()

    def notify(self, text: str, /, **marks: object) -> None:
        self.messages.append(notice(text, **marks))

    def add_reply(self, message: Json, calls: list[Call]) -> None:
        self.messages.append(message)
        for call, made in zip(calls, tool_calls(message), strict=True):
            self.messages.append(_result(made["id"], call, NOT_RUN["queued"], {}))

    def close(self, call: Call, text: str) -> None:
        """Say, where the call stands, that it will never run."""
        position, _ = self._find(call)
        if position is not None:
            self._replace(position, call, text, {})

    def report(self, call: Call, text: str, marks: Json) -> None:
        """Make `text` the call's result, at the end of the thread, where the model will see it."""
        position, is_current = self._find(call)
        if position is not None and is_current:
            self._replace(position, call, text, marks)
            return
        if position is not None:
            self._replace(position, call, "Continued below.", {})
        made = tool_call(short_id(f"{call.id}/{position}"), call.tool, dumps(call.arguments))
        again = {"role": "assistant", "content": "", "metadata": {"tool_calls": [made]}}
        self.messages += [again, _result(made["id"], call, text, marks)]

    def holds(self, call: Call) -> bool:
        return self._find(call)[0] is not None

    def has_called(self, tool: str) -> bool:
        return any(
            m["role"] == "tool" and m["metadata"]["tool_name"] == tool for m in self.messages
        )

    def latest_results(self) -> str:
        """The results of the last exchange, in short."""
        latest = takewhile(lambda message: not opens_exchange(message), reversed(self.messages))
        results = [message for message in latest if message["role"] == "tool"][::-1]
        lines = [f"- {each['metadata']['tool_name']}: {each['content'][:1000]}" for each in results]
        return "\n".join(lines) or "(none)"

    def trim(self, limit: int) -> None:
        """Drop whole exchanges, but never the latest. Large steps keep prompt caches warm."""
        messages = self.messages
        if len(messages) <= limit:
            return
        starts = [i for i, message in enumerate(messages) if opens_exchange(message)] or [0]
        keep_from = next((i for i in starts if len(messages) - i <= limit * 3 // 4), starts[-1])
        if len(messages) - starts[-2:][0] <= limit:  # with a small limit, keep what does fit
            keep_from = min(keep_from, starts[-2:][0])
        while keep_from and _is_notice(messages[keep_from - 1]):
            keep_from -= 1  # news comes just ahead of the message that it is news for
        del messages[:keep_from]

    def _find(self, call: Call) -> tuple[int | None, bool]:
        """Where the call's result is, and whether it is among the results that end the thread."""
        is_current = True
        for position in range(len(self.messages) - 1, -1, -1):
            message = self.messages[position]
            if message["role"] != "tool":
                is_current = False
            elif message["metadata"]["call"] == call.id:
                return position, is_current
        return None, False

    def _replace(self, position: int, call: Call, text: str, marks: Json) -> None:
        paired_with = self.messages[position]["metadata"]["tool_call_id"]
        self.messages[position] = _result(paired_with, call, text, marks)


def notice(text: str, /, **marks: object) -> Json:
    content = f"[Notice from the runtime, not from the user] {text}"
    return {"role": "user", "content": content, "metadata": {"notice": True, **marks}}


def waiting(question: Question) -> tuple[str, Json]:
    """What the model reads while the user is being asked, and the marks on that message."""
    if question.kind == "input":
        text = (
            f"Not run yet. It lacks {', '.join(question.missing)}, and the user has been asked. "
            "When they answer, call this tool again. The arguments given so far are kept."
        )
    elif question.kind == "selection":
        labels = dumps([choice.label for choice in question.choices[:20]])
        text = f"Not run yet. The user is being shown options, and only they can choose: {labels}"
    else:
        text = (
            "Not run yet. The user is being shown a prompt to approve it. Only that prompt can "
            "approve it: a typed yes cannot. To change it, call this tool again."
        )
    return text, {"waiting": question.kind, "missing": question.missing}


def describe(outcome: Outcome) -> str:
    """An outcome in words for the model."""
    if outcome.state == "awaiting_review":
        return AWAITING_REVIEW
    if outcome.state == "declined":
        return outcome.failure.message if outcome.failure else "Not run: the user declined it."
    if outcome.failure is None:
        return outcome.data if isinstance(outcome.data, str) else dumps(outcome.data)
    if outcome.state == "unknown":
        return f"{outcome.failure.message} Do not say that it worked or failed, or try it again."
    prefix = "" if outcome.state == "succeeded" else "Error: "
    return prefix + outcome.failure.message


def _result(paired_with: str, call: Call, text: str, marks: Json) -> Json:
    message = tool_message(paired_with, call.tool, text, is_error=False)
    message["metadata"] |= {"call": call.id, **marks}
    return message


def _is_notice(message: Json) -> bool:
    return message["role"] == "user" and "metadata" in message


def opens_exchange(message: Json) -> bool:
    return message["role"] == "user" and "metadata" not in message
