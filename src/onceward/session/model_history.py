"""The messages that one agent's model sees of a session.

The history is valid at every point: each tool call has exactly one result. A call gets a
placeholder result as soon as it is made, and the placeholder is replaced as the call progresses. An
exchange is a message from the user, or a task, with all the messages that follow it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, TypedDict, Unpack

from onceward._base.json_values import Json, digest, dumps
from onceward._base.memo import Memo, any_has
from onceward.llm.calls import short_id, tool_call, tool_calls, tool_message
from onceward.session.events import (
    Call,
    Compacted,
    PromptFilled,
    Question,
    Recapped,
    ResultsChecked,
    ToolsOffered,
    ViewChange,
)
from onceward.session.sizes import size_of

NOT_RUN = {
    "queued": "Not run yet. It is queued behind another call.",
    "interrupted": "Not run: the turn ended first.",
    "cancelled": "Not run: the user cancelled it.",
    "expired": "Not run: the user was asked, and the question expired.",
    "replaced": "Not run: a later call replaced it.",
}
_FROM_RUNTIME = "[Notice from the runtime, not from the user] "
_SHORTENED = "… [The rest of this result is left out to save room. The call itself is over.]"


class Marks(TypedDict, total=False):
    """What the runtime notes in the `metadata` of a tool result or a notice."""

    done: bool
    """Whether the call has ended, so that this result is final."""
    is_error: bool
    state: str
    """How the call ended, on a message that may hold what a tool returned."""
    is_checked: bool
    """Whether the guardrails on results have seen this message."""
    waiting: Literal["input", "selection", "confirmation", "worker"]
    """What a call that has not ended is waiting for."""
    missing: list[str]
    """The inputs that the user is being asked for."""
    tool_name: str
    author: str
    """The member of staff whose message a notice reports."""
    text: str
    """That message itself."""


@dataclass(slots=True)
class ModelHistory:
    """One agent's messages, with the stored parts of its prompt and its compaction state."""

    messages: list[Json] = field(default_factory=list)
    """Messages are replaced and never edited, so a shallow copy of this list is a safe copy."""
    passages: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The varying passages of the system prompt, as they were when it was last written."""
    facts: list[str] | None = None
    """The hashes of the remembered values that the model has been told. See `PromptFilled`."""
    tools: list[str] = field(default_factory=list)
    """The shortlist of tools on offer, if the agent has too many to offer at once."""
    summary: str = ""
    recap: str | None = ""
    """The session's actions, once messages have been dropped or cut. None means out of date."""
    has_dropped: bool = False
    had_trial: bool = False
    """Whether the last request was accepted only on a smaller retry. See `Compacted.is_trial`."""
    _memo: Any = field(default_factory=Memo, compare=False, repr=False)
    """Its underscore keeps it out of snapshots."""

    @property
    def memo(self) -> Memo:
        """What has been worked out from the messages, such as their form on a provider's wire."""
        memo: Memo = self._memo
        return memo

    @property
    def size(self) -> int:
        """The `size_of` the messages, without the content of their attachments."""
        with self.memo.resumed("size", self.messages, lambda: [0]) as (new, total):
            total[0] += size_of(new)
        return total[0]

    def change(self, event: ViewChange) -> None:
        """Apply an event that changes only what this agent's model is shown."""
        match event:
            case PromptFilled(passages, is_update=True):
                last = self.messages[-1]
                self.messages[-1] = last | {"updates": last.get("updates", {}) | passages}
                self.facts = event.facts
            case PromptFilled(passages):
                self.passages, self.facts = passages, event.facts
                self.messages = [_without_updates(message) for message in self.messages]
            case ToolsOffered(names):
                self.tools = names
            case Compacted():
                self._compact(event)
            case Recapped(text):
                self.recap = text
            case ResultsChecked():
                self.messages = [_as_checked(message, event) for message in self.messages]

    @property
    def told_passages(self) -> dict[str, tuple[str, int]]:
        """The prompt's passages, with every update that the model has since been told."""
        told = dict(self.passages)
        for message in self.messages if any_has(self.messages, "updates") else ():
            if "updates" in message:
                told |= {key: (text, n) for key, (text, n) in message["updates"].items()}
        return told

    @property
    def starts(self) -> list[int]:
        """The position at which each exchange starts, including the notices just before it."""
        starts = [i for i, message in enumerate(self.messages) if opens_exchange(message)] or [0]
        for position, start in enumerate(starts):
            while start and _is_notice(self.messages[start - 1]):
                start -= 1
            starts[position] = start
        return starts

    def outdate_recap(self) -> None:
        """Mark the recap, if one is in use, to be written again before the next model call."""
        if self.has_dropped or self.recap:
            self.recap = None

    def _compact(self, event: Compacted) -> None:
        if event.exchanges:
            self._drop_before(self.starts[-event.exchanges :][0])
        latest = self.starts[-1]
        short = [
            shortened(message, event.old_results if position < latest else event.new_results)
            for position, message in enumerate(self.messages)
        ]
        if short != self.messages:  # the part that was cut may have been a worker's report
            self.recap = None
        self.messages = [_without_files(message, event.files) for message in short]
        self.had_trial = event.is_trial
        self.summary = self.summary if event.summary is None else event.summary

    def _drop_before(self, position: int) -> None:
        if position:
            del self.messages[:position]
            # The start of the request changes anyway, so the system prompt is written afresh.
            self.passages, self.recap, self.has_dropped = {}, None, True

    def say(self, text: str, attachments: Sequence[Json] = ()) -> None:
        """Add a user message, with those of its attachments that the history does not yet hold."""
        message: Json = {"role": "user", "content": text}
        if new := [a for a in attachments if all(a["id"] != b["id"] for b in self.attachments)]:
            message["attachments"] = new
        self.messages.append(message)

    @property
    def attachments(self) -> list[Json]:
        return [each for message in self.messages for each in message.get("attachments", ())]

    def detach(self, ids: Collection[str]) -> None:
        """Take these attachments out of the messages that hold them."""
        for position, message in enumerate(self.messages):
            if "attachments" in message:
                rest = {key: value for key, value in message.items() if key != "attachments"}
                kept = [each for each in message["attachments"] if each["id"] not in ids]
                self.messages[position] = rest | {"attachments": kept} if kept else rest

    def withdraw(self) -> list[Json]:
        """Remove the last message if it opens an exchange, and return its attachments."""
        if self.messages and opens_exchange(self.messages[-1]):
            return list(self.messages.pop().get("attachments", ()))
        return []

    def notify(self, text: str, /, **marks: Unpack[Marks]) -> None:
        """Add a notice from the runtime. `marks` go into the message's metadata."""
        self.messages.append(notice(text, **marks))

    def add_reply(self, message: Json, calls: list[Call]) -> None:
        """Add an agent's message, and a placeholder result for each of its calls."""
        self.messages.append(message)
        for call, made in zip(calls, tool_calls(message), strict=True):
            self.messages.append(_result(made["id"], call, NOT_RUN["queued"], {}))

    def close(self, call: Call, text: str, marks: Marks) -> None:
        """Replace the call's result, in place, with `text` that says why it will never run."""
        position, _ = self._find(call)
        if position is not None:
            self._replace(position, call, text, marks)

    def report(self, call: Call, text: str, marks: Marks, images: Sequence[Json] = ()) -> None:
        """Make `text` the call's result, at the end of the history, where the model will see it.

        If other messages have followed the call, or the call is not in the history, the call is
        repeated at the end with the new result.
        """
        position, is_current = self._find(call)
        shown = {"attachments": list(images)} if images else {}
        if position is not None and is_current:
            self._replace(position, call, text, marks)
            self.messages[position] |= shown
            return
        if position is not None:
            self._replace(position, call, "Continued below.", {})
        made = tool_call(short_id(f"{call.id}/{position}"), call.tool, dumps(call.arguments))
        again = {"role": "assistant", "content": "", "metadata": {"tool_calls": [made]}}
        self.messages += [again, _result(made["id"], call, text, marks) | shown]

    def holds(self, call: Call) -> bool:
        """Return whether the call is still in the history."""
        return self._find(call)[0] is not None

    def has_called(self, tool: str) -> bool:
        return any(
            m["role"] == "tool" and m["metadata"]["tool_name"] == tool for m in self.messages
        )

    def latest_results(self) -> str:
        """Return the tool results of the latest exchange, each cut to 1,000 characters."""
        latest = takewhile(lambda message: not opens_exchange(message), reversed(self.messages))
        results = [message for message in latest if message["role"] == "tool"][::-1]
        lines = [f"- {each['metadata']['tool_name']}: {each['content'][:1000]}" for each in results]
        return "\n".join(lines) or "(none)"

    def trim(self, limit: int) -> None:
        """Drop the oldest exchanges if there are over `limit` messages, but never the latest.

        About a quarter of the limit is freed at once, so that the start of the request then stays
        the same, and providers can cache it, for many turns.
        """
        messages = self.messages
        if len(messages) <= limit:
            return
        starts = [i for i, message in enumerate(messages) if opens_exchange(message)] or [0]
        keep_from = next((i for i in starts if len(messages) - i <= limit * 3 // 4), starts[-1])
        if len(messages) - starts[-2:][0] <= limit:  # with a small limit, keep what does fit
            keep_from = min(keep_from, starts[-2:][0])
        while keep_from and _is_notice(messages[keep_from - 1]):
            keep_from -= 1  # a notice belongs to the exchange that follows it
        self._drop_before(keep_from)

    def _find(self, call: Call) -> tuple[int | None, bool]:
        """Return the position of the call's result, and whether only tool results follow it."""
        is_current = True
        for position in range(len(self.messages) - 1, -1, -1):
            message = self.messages[position]
            if message["role"] != "tool":
                is_current = False
            elif message["metadata"]["call"] == call.id:
                return position, is_current
        return None, False

    def _replace(self, position: int, call: Call, text: str, marks: Marks) -> None:
        old = self.messages[position]
        self.messages[position] = old | _result(old["metadata"]["tool_call_id"], call, text, marks)


def notice(text: str, /, **marks: Unpack[Marks]) -> Json:
    """Return a message from the runtime to the model. `marks` go into its metadata."""
    content = _FROM_RUNTIME + text
    return {"role": "user", "content": content, "metadata": {"notice": True, **marks}}


def is_unchecked(message: Json) -> bool:
    """Return whether a message may hold what a tool returned, and no guardrail has seen it."""
    marks = message.get("metadata", {})
    return ("state" in marks or marks.get("waiting") == "selection") and "is_checked" not in marks


def _as_checked(message: Json, event: ResultsChecked) -> Json:
    if not is_unchecked(message):
        return message
    if (key := digest(message["metadata"]["tool_name"], message["content"])) not in event.texts:
        return message
    text = message["content"] if (new := event.texts[key]) is None else new
    kept = {k: v for k, v in message.items() if k != "attachments" or key not in event.blocked}
    if new is not None and _is_notice(message) and not new.startswith(_FROM_RUNTIME):
        text = _FROM_RUNTIME + new
    return kept | {"content": text, "metadata": message["metadata"] | {"is_checked": True}}


def shortened(message: Json, limit: int | None) -> Json:
    """Return a finished tool result cut to about `limit` characters, and any other message as
    is."""
    if not limit or message["role"] != "tool" or not message["metadata"].get("done"):
        return message
    if len(message["content"]) <= limit + len(_SHORTENED):
        return message
    return message | {"content": message["content"][:limit] + _SHORTENED}


def with_updates(messages: list[Json]) -> list[Json]:
    """Return the messages to send, with a notice of each prompt update where it was first told."""
    if not any_has(messages, "updates"):
        return messages
    sent: list[Json] = []
    for message in messages:
        if "updates" not in message:
            sent.append(message)
            continue
        passages = "\n".join(text.strip() for text, _ in message["updates"].values())
        news = notice(f"Part of your instructions has changed, and now reads:\n{passages}")
        message = _without_updates(message)
        if message["role"] == "tool":  # the request must still end with the result
            sent.append(message | {"content": f"{message['content']}\n\n{news['content']}"})
        else:
            sent += [news, message]
    return sent


def _without_files(message: Json, ids: list[str]) -> Json:
    """Mark these attachments as left out. They stay listed, so no later task adds them again."""
    if not ids or "attachments" not in message:
        return message
    marked = [a | {"is_left_out": True} if a["id"] in ids else a for a in message["attachments"]]
    return message | {"attachments": marked}


def _without_updates(message: Json) -> Json:
    return {k: v for k, v in message.items() if k != "updates"} if "updates" in message else message


def waiting(question: Question) -> tuple[str, Marks]:
    """Return the result text and metadata that a call has while the user is being asked."""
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


def _result(paired_with: str, call: Call, text: str, marks: Marks) -> Json:
    message = tool_message(paired_with, call.tool, text, is_error=False)
    message["metadata"] |= {"call": call.id, **marks}
    return message


def _is_notice(message: Json) -> bool:
    return message["role"] == "user" and "metadata" in message


def opens_exchange(message: Json) -> bool:
    """Return whether a message is from the user or is a task, as opposed to a notice or a reply."""
    return message["role"] == "user" and "metadata" not in message
