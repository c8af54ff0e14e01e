"""The requests that a caller can make of a session, validated before the session is touched."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Required, TypedDict, get_args

from onceward._base.json_values import Json, digest
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import Presentation
from onceward.errors import input_error
from onceward.session.ids import check_session_id
from onceward.validate import check_approve, check_document, check_name, check_token


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file to send with a chat message.

    Attributes:
        name: The file's name. Its extension, such as `.pdf`, determines the file's type.
        data: The file's contents.
    """

    name: str
    data: bytes = field(repr=False)


MAX_MESSAGE = 20_000
"""The most characters in a chat message."""
MAX_CHOICES = 1000
"""The most ids that one answer to a selection may list."""


class FileSwitches(TypedDict, total=False):
    """Which uploads the agents read, from this turn on."""

    on: Sequence[str]
    """The ids of uploads to switch on."""
    off: Sequence[str] | Literal["all"]
    """The ids of uploads to switch off."""


class TurnOptions(TypedDict, total=False):
    """The options that every conversation call takes."""

    auth: Mapping[str, str | None] | None
    """`{"token": ...}`: the user's token, for tools that call a backend in their name."""
    context: Mapping[str, Any] | None
    """Facts that tools and guards can read. The session keeps them until they are given again."""
    bindings: Mapping[str, Any] | None
    """Values for `Bound` inputs that your application vouches for. The session keeps them, and
    refuses a call that gives one of them another value."""
    metadata: Mapping[str, Any] | None
    """Passed to custom agents for this call, and not stored."""
    session_metadata: Mapping[str, Any] | None
    """Metadata that the session keeps for later calls. Each key replaces its old value."""
    files: FileSwitches | None
    """Uploads to switch on or off, for this call and later ones."""
    presentation: Presentation | None
    """Whether tool results come back as data (`raw`), in the model's words (`ai`), or as both."""
    for_customer: bool
    """The result goes to the customer as it is. It then has no provider's error text, and under
    the presentation `ai` it has no tool data, even if the model fails to put that into words."""
    timeout: timedelta | float | None
    """How long to wait for the result. An action that has started still runs to its end."""
    request_id: str | None
    """Makes the call safe to repeat: the same id gives the first call's result again."""


class CallOptions(TurnOptions, total=False):
    """`TurnOptions`, with the session and the user that the call is for."""

    session_id: Required[str]
    user_id: str | None
    """The user whom your application signed in. The first `user_id` used with a session owns it."""


AnyAttachment = Attachment | Path | str
"""A file to attach. A string is always the id of an upload, and is never read as a path."""


@dataclass(frozen=True, slots=True)
class Chat:
    """A message from the user."""

    message: str
    attachments: Sequence[AnyAttachment] = ()


@dataclass(frozen=True, slots=True)
class Invoke:
    """A direct call of a tool by the host application."""

    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Select:
    """The user's answer to a selection: one option's id, or several."""

    selection_id: str
    choice: str | Sequence[str]


@dataclass(frozen=True, slots=True)
class Confirm:
    """The user's approval or refusal of a proposed action."""

    confirmation_id: str
    approve: bool


@dataclass(frozen=True, slots=True)
class Cancel:
    """A request to drop the pending question, if there is one."""


@dataclass(frozen=True, slots=True)
class CancelSelection(Cancel):
    """A request to drop one selection, which must not drop a question that has replaced it."""

    selection_id: str


Input = Chat | Invoke | Select | Confirm | Cancel
"""What a request asks for. The class names are hashed into stored fingerprints."""


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """A validated input, with its options. `checked` creates these."""

    input: Input
    session_id: str
    user_id: str | None
    id: str
    can_repeat: bool
    """Whether the caller chose the id, and so may send the same request again."""
    token: str | None
    context: Json | None
    bindings: Json
    metadata: Json
    session_metadata: Json
    files: FileSwitches | None
    presentation: Presentation | None
    timeout: float | None

    @property
    def is_repeatable(self) -> bool:
        """Whether a repeat can be recognised, by its request id or by its confirmation id."""
        return self.can_repeat or isinstance(self.input, Confirm)

    @property
    def fingerprint(self) -> str:
        """A hash of the input, which tells a true repeat from a reuse of the request id."""
        if not isinstance(asked := self.input, Chat):
            return digest(type(asked).__name__, astuple(asked))
        files = (
            [each.name, sha256(each.data).hexdigest()] if isinstance(each, Attachment) else each
            for each in asked.attachments
        )
        return digest("Chat", [asked.message, *files])


def checked(asked: Input, options: CallOptions, app_secrets: Iterable[str]) -> Request:
    """Validate a call and return its request, with secrets masked in what will be stored.

    Raises:
        OncewardError: If a value is invalid. The message names it.
        TypeError: If an option is unknown.
    """
    for name in options.keys() - CallOptions.__annotations__.keys():
        raise TypeError(unknown_name("argument", name, CallOptions.__annotations__))
    session_id = check_session_id(options.get("session_id"))
    token, timeout = check_token(options.get("auth")), options.get("timeout")
    timeout = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise input_error(f"timeout must be a number of seconds, not {timeout!r}.")
    if (presentation := options.get("presentation")) not in (None, *get_args(Presentation)):
        raise input_error(f"presentation must be raw, ai or both, not {presentation!r}.")
    user_id, request_id = options.get("user_id"), options.get("request_id")
    secrets, context = [*app_secrets, *filter(None, [token])], options.get("context")
    metadata, bindings = options.get("metadata"), options.get("bindings")
    kept, files = options.get("session_metadata"), options.get("files")
    return Request(
        input=_checked_input(asked, secrets),
        session_id=session_id,
        user_id=None if user_id is None else check_name("user_id", user_id),
        id=str(uuid.uuid4()) if request_id is None else check_name("request_id", request_id),
        can_repeat=request_id is not None,
        token=token,
        context=None if context is None else check_document("context", context, secrets),
        bindings=check_document("bindings", bindings, secrets) if bindings else {},
        metadata=check_document("metadata", metadata, secrets, str) if metadata else {},
        session_metadata=check_document("session_metadata", kept, secrets, str) if kept else {},
        files=_checked_switches(files) if files else None,
        presentation=presentation,
        timeout=timeout,
    )


def _checked_switches(given: object) -> FileSwitches:
    if isinstance(given, Mapping) and given.keys() <= {"on", "off"}:
        on, off = given.get("on", ()), given.get("off", ())
        if all(isinstance(ids, list | tuple) for ids in (on, () if off == "all" else off)):
            on = list(dict.fromkeys(check_name("An upload's id", id) for id in on))
            if off == "all":
                return {"on": on, "off": off}
            for id in (id for id in off if check_name("An upload's id", id) in on):
                raise input_error(f"The upload {id!r} cannot be switched both on and off.")
            return {"on": on, "off": off}
    raise input_error('files must be a dict such as {"on": [ID], "off": [ID]}, or {"off": "all"}.')


def checked_attachments(given: object) -> list[Attachment | str]:
    """Validate a list of attachments, and read each `Path` into an `Attachment`."""
    if not isinstance(given, list | tuple):
        raise input_error("attachments must be a list.")
    return [_attachment(each) for each in given]


def _attachment(given: object) -> Attachment | str:
    match given:
        case str():
            return check_name("An upload's id", given)
        case Attachment(name, bytes() as data):
            return Attachment(check_name("An attachment's name", name), data)
        case Path():
            try:
                return _attachment(Attachment(given.name, given.read_bytes()))
            except OSError as error:
                raise input_error(f"{given} cannot be read: {error.strerror}.") from None
    raise input_error("An attachment is a Path, an Attachment(name, data) or the id of an upload.")


def _checked_input(asked: Input, secrets: list[str]) -> Input:
    match asked:
        case Chat(message, attachments):
            if not isinstance(message, str) or not message.strip():
                raise input_error("The message is empty. It must be text.")
            if len(message) > MAX_MESSAGE:
                limit = f"The limit is {MAX_MESSAGE:,}."
                raise input_error(f"The message is too long: {len(message):,} characters. {limit}")
            text = check_document("The message", {"text": message}, secrets)["text"]
            return Chat(text, checked_attachments(attachments))
        case Invoke(tool, arguments):
            return Invoke(check_name("tool", tool), check_document("arguments", arguments, secrets))
        case Select(selection_id, choice):
            check_name("selection_id", selection_id)
            if isinstance(choice, list | tuple):
                if len(choice) > MAX_CHOICES:
                    raise input_error(f"choice can list at most {MAX_CHOICES:,} ids.")
                return Select(selection_id, list(map(_option_id, choice)))
            return Select(selection_id, _option_id(choice))
        case Confirm(confirmation_id, approve):
            check_name("confirmation_id", confirmation_id)
            check_approve(approve)
        case CancelSelection(selection_id):
            check_name("selection_id", selection_id)
    return asked


def _option_id(given: object) -> str:
    return check_name("choice", str(given) if isinstance(given, int) else given)
