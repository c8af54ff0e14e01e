"""What is streamed: the events of one turn, and the updates of a whole session."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward.results.answers import Confirmation, Result, Selection, Status
from onceward.results.records import EffectView
from onceward.results.value import Error, Value


@dataclass(slots=True)
class StreamEvent:
    """Something that happened during a turn. Which fields are set depends on `type`.

    | `type` | Meaning | Fields |
    |---|---|---|
    | `text` | The next part of the reply | `text` |
    | `draft` | The next part of a worker's words, which are not the reply yet | `text` |
    | `retracted` | Remove all the `text` and `draft` that has come so far | |
    | `thought` | A plan, or a task for a worker | `text`, `tool`, `arguments` |
    | `tool_started` | A tool call began | `tool`, `call_id`, `arguments` |
    | `tool_finished` | A tool call ended | `tool`, `call_id`, `state`, `data`, `text` |
    | `log` | The app's code wrote a log entry | `text`, `tool`, `data` |
    | `filler` | A message to show while the user waits | `text` |
    | `result` | The turn ended | `result` |

    Attributes:
        type: The kind of event.
        session_id: The session that the turn belongs to.
        request_id: The request that began the turn.
        text: The text to show. For `tool_finished`, the error message if there is one.
        tool: The name of the tool, or of the worker that is given a task.
        call_id: An id that is the same in a call's `tool_started` and `tool_finished`.
        arguments: The arguments of the call or the task.
        state: How the call ended, such as `succeeded`, `failed` or `unknown`.
        data: The tool's result without private fields, or the whole log entry.
        result: The turn's result.
    """

    type: Literal[
        "text",
        "draft",
        "retracted",
        "thought",
        "tool_started",
        "tool_finished",
        "log",
        "filler",
        "result",
    ]
    session_id: str
    request_id: str
    text: str | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Json | None = None
    state: str | None = None
    data: Any = None
    result: Result | None = None

    def to_dict(self) -> Json:
        """Return the fields that are set, as JSON-compatible data with camelCase keys."""
        given = zip(_EVENT_KEYS.values(), _event_values(self), strict=True)
        fields = {key: value for key, value in given if value is not None}
        return fields | {"result": self.result.to_dict()} if self.result else fields


_EVENT_KEYS = {name: to_camel(name) for name in StreamEvent.__slots__}


_event_values = attrgetter(*_EVENT_KEYS)


class Question(Value):
    """Something that the user is asked before a tool can run."""

    id: str
    """The id of its selection or confirmation, if it is one."""
    kind: Literal["input", "selection", "confirmation"]
    """What is asked for."""
    message: str
    """The question in the runtime's own words."""
    tool: str
    """The tool that waits for the answer."""
    title: str
    """That tool's title, or else its name in words."""
    missing: list[str]
    """For the kind `input`, the JSON pointers of the missing inputs."""
    selection: Selection | None
    """For the kind `selection`, the options."""
    confirmation: Confirmation | None
    """For the kind `confirmation`, the action to approve."""


class SessionUpdate(Value):
    """One event of a session's stream. `Session.watch` yields these.

    | `type` | Meaning | Fields |
    |---|---|---|
    | `message` | An entry of the history, as it was first shown | `message` |
    | `question`, `question_closed` | The user is asked something, or no longer is | `question` |
    | `effect` | An action has moved. It replaces what was shown for that id. | `effect` |
    | `handed_off`, `released` | Staff have taken the conversation over, or given it back | |
    | `accepted` | A call was answered with 202. A chat call has the user's message. | `text` |
    | `finished` | That call has ended | `status`, `error` |
    | `text`, `filler` | Provisional text, which the next `message` replaces | `text` |
    | `retracted` | Remove the provisional text that has come so far | |
    | `cleared` | The session that `after` belongs to is gone, so the stream starts afresh | |

    Ignore types that you do not know.
    """

    id: str | None = None
    """Pass it as `after` to go on from here, in any process. What is not stored has none."""
    type: Literal[
        "message",
        "question",
        "question_closed",
        "effect",
        "handed_off",
        "released",
        "accepted",
        "finished",
        "text",
        "filler",
        "retracted",
        "cleared",
    ]
    """The kind of update."""
    request_id: str | None = None
    """The request whose turn this belongs to."""
    message: Json | None = None
    """An entry in the form of `Session.history`."""
    question: Question | None = None
    """The question that was asked or closed."""
    answers: str | None = None
    """The id of the selection or confirmation that the message answers."""
    restates: Literal[True] | None = None
    """The message is Onceward's own sentence for a question or an action's state. A client that
    draws those itself can leave it out."""
    unsent: str | None = None
    """The lines of the message in which Onceward names actions that were never sent. They use the
    tools' names, which a client can replace with titles."""
    effect: EffectView | None = None
    """The action after one of its moves."""
    text: str | None = None
    """The next part of the reply, or a message to show while the user waits."""
    status: Status | None = None
    """The status of the call's result."""
    error: Error | None = None
    """The error of the call's result."""

    def to_dict(self) -> Json:
        """Return the fields that are set, as JSON-compatible data with camelCase keys."""
        return {key: value for key, value in super().to_dict().items() if value is not None}
