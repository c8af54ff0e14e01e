"""Taking another framework's tool calls through the ledger. Nothing here imports a framework.

A framework's module finds a call's place in the stored run, asks the person, and translates the
reply. The rules are all here:

- An approval counts only for a proposal that already existed, since no other can have been shown.
- The tool runs with the arguments that the proposal froze, whatever the resumed run holds.
- The model's reply is made from the stored record, so a replay gives the same one.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from onceward._base import retry
from onceward._base.json_values import Json, digest
from onceward._base.logs import log
from onceward._base.threads import call_hook
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.integrations._foreign_tool import ForeignTool
from onceward.ledger.ledger import Ledger, SyncLedger
from onceward.ledger.moves import NOT_DONE
from onceward.results import EffectRecord

OnOutcome = Callable[[EffectRecord], object]

_BLOCKED = "Do not try it again. Tell the user."
_STALE = "{tool} was not run, because it has changed since the user was asked about it."
_UNREACHABLE = (
    "The ledger cannot be reached, so {tool} may or may not have run. Do not make a new call. "
    "Resuming this run again will give the outcome."
)
_NOT_SHOWN = (
    "This call of {tool} was not run, because the user's answer was not given to this proposal. "
    "If they still want it, a new call will ask them."
)
_NO_RECORD = (
    "This ledger has no proposal of this call for this user. Check that the run was resumed with "
    "the database, app, environment and user_id with which it paused."
)
_EDITED = (
    "This call of {tool} was not run, because the user changed its arguments to {arguments}. "
    "Call it with those, and the user will be asked to approve them."
)


@contextmanager
def importing(framework: str, module: str, package: str) -> Iterator[None]:
    """Turn the failure to import a framework into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        message = f"{module} needs a current release of {framework}: pip install -U {package}"
        raise ImportError(message, name=error.name) from error


def key_of(framework: str, *place: object) -> str:
    """Return the ledger key for the call at this place in a framework's stored run."""
    return f"{framework}:{digest(*place)}"


def no_safe_key(tool: str, reason: str) -> OncewardError:
    """Return the error for a call that could not be told apart from a repeat of itself."""
    message = (
        f"{tool} was not run, because Onceward cannot tell whether it has run before. {reason}"
    )
    return input_error(message)


def what_to_show(proposal: EffectRecord) -> Json:
    """Return what the person is to be shown, as JSON that a framework can store and send."""
    fields = {"id", "tool", "preview", "shown_arguments", "warnings", "expires_at"}
    return proposal.model_dump(mode="json", include=fields)


@dataclass(frozen=True)
class Reply:
    """What the model is told about a call."""

    content: Any
    """The tool's result if `is_result`, and otherwise some sentences about what happened."""
    effect: EffectRecord | None = None
    """The call's record. A call that was refused before its proposal has none."""
    is_result: bool = False

    @property
    def did_not_happen(self) -> bool:
        """Whether it is certain that the action has not taken effect, and never will."""
        return self.effect is None or self.effect.state in NOT_DONE

    @property
    def was_never_approved(self) -> bool:
        """Whether declining the call worked, because no approval had come first."""
        effect = self.effect
        return effect is None or (effect.state == "declined" and effect.reviewer_id is None)


_reviewed: WeakKeyDictionary[object, dict[str, tuple[object, str]]] = WeakKeyDictionary()
"""For each ledger's toolbox: the function and the fingerprint of its reviewed tools, by name."""


class Bridge:
    """Joins a framework's tools to a ledger. Each integration holds one."""

    def __init__(
        self,
        ledger: Ledger | SyncLedger,
        user_id: str | Callable[[Any], str],
        on_outcome: OnOutcome | None,
    ) -> None:
        if not isinstance(ledger, Ledger | SyncLedger):
            raise TypeError(f"Pass an open Ledger or SyncLedger, not {type(ledger).__name__}.")
        self.ledger = ledger.as_async if isinstance(ledger, SyncLedger) else ledger
        self._user_id = user_id if callable(user_id) else _checked_user_id(user_id)
        self._on_outcome = on_outcome
        self._names: set[str] = set()

    def declare(self, tool: ForeignTool, *, function: object, takes_context: bool) -> None:
        """Check a tool's options now, and register a reviewed tool for staff to run later."""
        if tool.name in self._names:
            raise ValueError(f"Two tools are named {tool.name}.")
        self._names.add(tool.name)
        spec = tool.spec(context=None)
        if not tool.options.get("review"):
            return
        if takes_context:
            raise ValueError(
                f"{tool.name} is reviewed by staff, so it runs after the agent's run has ended and "
                "cannot take the framework's context. Use onceward.Context.current() in it."
            )
        known = _reviewed.setdefault(self.ledger.internal.resources.toolbox, {})
        identity = (function, spec.fingerprint)
        if known.get(tool.name, identity) != identity:
            raise ValueError(
                f"This ledger already has a different reviewed tool named {tool.name}, and a "
                "review could run the wrong one. Define the function once, or rename one."
            )
        self.ledger.internal.register(spec)
        known[tool.name] = identity

    def call(self, tool: ForeignTool, key: str, context: Any) -> "Call":
        """Return the call that has this key. `context` is the framework's own."""
        view = self.ledger.internal.with_tool(tool.spec(context))
        return Call(self, view, tool, key, self.user_id(context))

    def user_id(self, context: Any) -> str:
        given = self._user_id
        return _checked_user_id(given(context)) if callable(given) else given

    async def find(self, key: str, user_id: str) -> EffectRecord | None:
        return await self.ledger.internal.find(key, user_id=user_id)

    async def decline(self, key: str, user_id: str) -> Reply | None:
        """Decline the proposal with this key, and return what became of it, if there is one.

        An approval may have come first. The reply then holds the action's real outcome.
        """
        if (effect := await self.find(key, user_id)) is None:
            return None
        return await self.reply(await self.ledger.decline(effect.id, user_id=user_id))

    async def reply(self, effect: EffectRecord) -> Reply:
        """Give an outcome to the host, and return it in the form that is for the model."""
        if self._on_outcome:
            try:
                await call_hook(self._on_outcome, effect)
            except Exception:  # A framework would report it as the tool's own failure.
                log.exception("on_outcome failed for the effect %s.", effect.id)
        if effect.state == "succeeded" and effect.resolved and effect.data is None:
            return Reply(effect.summary, effect)  # Staff confirmed it, and gave no result.
        if effect.state == "succeeded" and effect.error is None:
            return Reply(effect.data, effect, is_result=True)
        return Reply(await self.ledger.internal.text_for_model(effect.id), effect)


@dataclass(frozen=True)
class Call:
    """One tool call at one place in a stored run. Each method can be repeated, in any process."""

    bridge: Bridge
    ledger: Ledger
    """A view of the ledger that runs the tool with this call's context."""
    tool: ForeignTool
    key: str
    user_id: str

    async def find(self) -> EffectRecord | None:
        """Return the call's record, if it has been proposed."""
        return await self.bridge.find(self.key, self.user_id)

    async def propose(self, given: Json, values: Json | None = None) -> EffectRecord | Reply:
        """Return the proposal that the person must be shown, or a reply if there is none to show.

        `given` is what the model sent, and `values` is that validated, if the framework did so.
        """
        try:
            effect = await self._submit(given, values)
        except OncewardError as error:
            return self._refusal(error)
        return effect if effect.state == "proposed" else await self.approve()

    async def approve(self) -> Reply:
        """Run the call's proposal, or wait for whoever is running it, and return the outcome."""
        try:
            if effect := await self.find():
                effect = await self.ledger.approve(effect.id, user_id=self.user_id)
                return await self.bridge.reply(effect)
        except OncewardError as error:
            # The model is about to hear that nothing ran, so no later approval may run it.
            if error.code == ErrorCode.CONFIRMATION_STALE and (stale := await self.find()):
                return await self._withdraw(stale, self._refusal(error).content)
            return await self._close(self._refusal(error).content)
        raise no_safe_key(self.tool.name, _NO_RECORD)

    async def run(self, given: Json, values: Json | None = None) -> Reply:
        """Run a call that needs no approval. It waits for the user's running call of this tool."""
        pauses = retry.pauses(first=0.01, longest=0.25)
        while True:
            try:
                return await self.bridge.reply(await self._submit(given, values))
            except OncewardError as error:
                if not await self._is_blocked_only_for_now(error):
                    return self._refusal(error)
            await asyncio.sleep(next(pauses))

    async def decline(self, reason: str | None = None) -> Reply:
        """Close the proposal, because the person said no."""
        said = f" They said: {reason}" if reason else ""
        return await self._close(f"The user declined this call of {self.tool.name}.{said}")

    async def decline_as_edited(self, arguments: Json) -> Reply:
        """Close the proposal, because the person approved other arguments than it showed."""
        edited = json.dumps(arguments, ensure_ascii=False, default=str)
        return await self._close(_EDITED.format(tool=self.tool.name, arguments=edited))

    async def decline_as_unseen(self) -> Reply:
        """Close the proposal, because the framework will not show it to anyone."""
        return await self._close(_NOT_SHOWN.format(tool=self.tool.name))

    async def _withdraw(self, proposal: EffectRecord, reason: str) -> Reply:
        effect = await self.ledger.cancel(proposal.id, reason=reason)
        reply = await self.bridge.reply(effect)
        return replace(reply, content=reason) if effect.state == "cancelled" else reply

    async def _close(self, explanation: str) -> Reply:
        reply = await self.bridge.decline(self.key, self.user_id) or Reply(explanation)
        return replace(reply, content=explanation) if reply.was_never_approved else reply

    async def _submit(self, given: Json, values: Json | None) -> EffectRecord:
        """Propose the call, and also send it if it needs no approval."""
        needs_approval = self.tool.needs_approval
        submit = self.ledger.propose if needs_approval else self.ledger.run
        try:
            arguments = self.tool.arguments_to_freeze(given, values)
            return await submit(self.tool.name, arguments, user_id=self.user_id, key=self.key)
        except OncewardError as error:
            # A repeat can have other arguments, such as a default that is a new id or the time.
            if error.code != ErrorCode.INPUT_INVALID or not (first := await self.find()):
                raise
        return (
            first if needs_approval else await self.ledger.approve(first.id, user_id=self.user_id)
        )

    def _refusal(self, error: OncewardError) -> Reply:
        """Return the words for a call that the ledger refused. Any other error is the host's."""
        match error.code:
            case ErrorCode.TOOL_EXECUTION_UNCERTAIN:
                references = [f"Reference: {each}." for each in error.details["effects"]]
                return Reply(" ".join([error.message, *references, _BLOCKED]))
            case ErrorCode.INPUT_INVALID:
                return Reply(f"{self.tool.name} was not run. {error.message}")
            case ErrorCode.CONFIRMATION_STALE:
                return Reply(_STALE.format(tool=self.tool.name))
            case ErrorCode.SESSION_STORE_UNAVAILABLE:
                raise OncewardError(error.code, _UNREACHABLE.format(tool=self.tool.name)) from error
        raise error

    async def _is_blocked_only_for_now(self, error: OncewardError) -> bool:
        if error.code != ErrorCode.TOOL_EXECUTION_UNCERTAIN:
            return False
        twins = [await self.ledger.get(each) for each in error.details["effects"]]
        return all(twin.state in ("started", "succeeded", "failed") for twin in twins)


def _checked_user_id(user_id: object) -> str:
    if not isinstance(user_id, str) or not user_id:
        raise TypeError(f"user_id must be, or must return, a non-empty string, not {user_id!r}.")
    return user_id
