"""`Ledger` and `SyncLedger`: the public calls on actions, with or without a conversation."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, Unpack

from onceward._base.json_values import Json
from onceward._base.opening import Opening
from onceward._base.redaction import redact
from onceward.blocking_calls import BlockingCalls, blocking
from onceward.errors import ErrorCode, input_error
from onceward.ledger import audit, completions, effects, inbox, staff_calls, transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.internal import InternalCalls
from onceward.ledger.options import LedgerOptions
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.records import effect_record
from onceward.ledger.resources import Host, LedgerResources
from onceward.ledger.user_calls import UserCall
from onceward.results import AuditEntry, EffectPage, EffectRecord, EffectState, InboxItem
from onceward.store.database import Sql
from onceward.store.paging import MAX_PAGE
from onceward.validate import (
    check_approve,
    check_data,
    check_document,
    check_member,
    check_name,
    check_period,
    check_reason,
    check_token,
)

Auth = Mapping[str, str | None] | None
AuditTrail = list[AuditEntry]
Inbox = list[InboxItem]


class Ledger:
    """Runs each approved action at most once, and keeps its outcome.

    Open one with `Ledger.open`, or use an app's `runtime.ledger`. Any number of processes can share
    one database. An outcome is always a value: a call returns an `EffectRecord` whose `state` may
    be `failed` or `unknown`. Only misuse and an unavailable database raise `OncewardError`.
    """

    def __init__(self, host: Host, resources: LedgerResources | None = None) -> None:
        if not hasattr(host, "ledger"):
            raise TypeError("Open a ledger with Ledger.open(), or with Ledger.open_sync().")
        self._host = host
        self._resources = resources or host.ledger
        self.internal = InternalCalls(host, self._resources, Ledger)
        """For Onceward's own integrations. It is not public, and may change in any release."""

    @classmethod
    def open(
        cls,
        database: str | None = None,
        *,
        tools: Sequence[object] = (),
        **options: Unpack[LedgerOptions],
    ) -> Opening[Self]:
        """Open a ledger, as in `async with Ledger.open(url, tools=[refund]) as ledger:`.

        You can also await it, and call `close` yourself.

        Args:
            database: `sqlite:///PATH`, `sqlite://` for memory only, or `postgresql://...`. The
                default is `ONCEWARD_DATABASE_URL`, or else a SQLite file in `.onceward`.
            tools: Tools of any kind, or plain functions. The default effect is `side-effect`.
            **options: The keys of `LedgerOptions`, such as `app` and `deps`.

        Raises:
            OncewardError: CONFIG_INVALID lists every mistake in the tools, such as a guard that
                needs a conversation. SESSION_STORE_UNAVAILABLE says why the database cannot be
                opened.
        """

        async def start() -> Self:
            from onceward.app.standalone import open_host

            return cls(await open_host(database, tools, options))

        return Opening(start, cls.close)

    @classmethod
    def open_sync(
        cls,
        database: str | None = None,
        *,
        tools: Sequence[object] = (),
        **options: Unpack[LedgerOptions],
    ) -> "SyncLedger":
        """Open a ledger for code that has no event loop. It takes and raises what `open` does.

        Returns:
            A ledger whose calls block, and that threads can share. Use it in a `with` block, or
            keep it for the life of the process.
        """
        return SyncLedger(cls.open(database, tools=tools, **options).start())

    async def propose(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        user_id: str,
        key: str,
        context: Mapping[str, Any] | None = None,
        auth: Auth = None,
    ) -> EffectRecord:
        """Freeze an action for its user to approve. Nothing is sent.

        Args:
            tool: The tool's name.
            arguments: Its inputs.
            user_id: Whose action this is.
            key: Names this one action among the user's. The same key gives the same effect.
            context: Facts that the tool and its guards can read.
            auth: `{"token": ...}`, for a tool that calls a backend in the user's name.

        Returns:
            The effect as it now stands. A new one is `proposed`: show the user its `preview`,
            `shown_arguments` and `warnings`. It is `failed` if `prepare` or a dependency failed.

        Raises:
            OncewardError: TOOL_NOT_FOUND for an unknown tool. INPUT_INVALID for invalid arguments,
                or a key that was used for something else. TOOL_EXECUTION_UNCERTAIN if the same
                action is still open under another key, with its id in `details["effects"]`.
        """
        return await self._submit(tool, arguments, user_id, key, context, auth, is_approved=False)

    async def approve(self, effect_id: str, *, user_id: str, auth: Auth = None) -> EffectRecord:
        """Send a proposal, or submit it to staff if its tool asks for a review.

        It is safe to repeat. A caller that finds the action running waits for its outcome, up to
        the tool's timeout. An unknown action is sent again only if its tool is idempotent.

        Returns:
            The effect as it now stands. A proposal that has ended, as `expired`, is not sent.

        Raises:
            OncewardError: AUTH_REJECTED for another user's effect. INPUT_INVALID if there is no
                such effect, or a conversation proposed it. CONFIRMATION_STALE if the tool has
                changed. TOOL_EXECUTION_UNCERTAIN if the same action is open under another key.
        """
        check_name("effect_id", effect_id)
        return await self._for_user(user_id, auth, lambda call: call.approve(effect_id))

    async def decline(self, effect_id: str, *, user_id: str) -> EffectRecord:
        """Decline a proposal, and return the effect. One that is past `proposed` is unchanged.

        Raises:
            OncewardError: AUTH_REJECTED and INPUT_INVALID, as `approve` does.
        """
        check_name("effect_id", effect_id)
        return await self._for_user(user_id, None, lambda call: call.decline(effect_id))

    async def run(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        user_id: str,
        key: str,
        context: Mapping[str, Any] | None = None,
        auth: Auth = None,
    ) -> EffectRecord:
        """Propose and approve in one call, for an action that was approved elsewhere.

        It takes what `propose` does, returns what `approve` does, and raises what either does. A
        review by staff is not skipped.
        """
        return await self._submit(tool, arguments, user_id, key, context, auth, is_approved=True)

    async def review(
        self,
        effect_id: str,
        reviewer_id: str,
        approve: bool,
        *,
        reason: str | None = None,
        auth: Auth = None,
    ) -> EffectRecord:
        """Run or decline an effect that awaits review. The first decision on it stands.

        Args:
            effect_id: The effect's id.
            reviewer_id: Who decides. It cannot be the user whose action this is.
            approve: True runs the action, and False declines it.
            reason: Why, for the audit trail. The user is not shown it.
            auth: `{"token": ...}`, for a tool that needs a token after the user's own has expired.

        Returns:
            The effect as it now stands. Its `reviewer_id` says whose decision counted. If this
            ledger lacks the tool, an approved effect is `scheduled` for a ledger that has it.

        Raises:
            OncewardError: INPUT_INVALID if there is no such review, AUTH_REJECTED for the user's
                own action, and CONFIRMATION_STALE if the tool has changed.
        """
        decision = (
            check_name("effect_id", effect_id),
            check_name("reviewer_id", reviewer_id),
            check_approve(approve),
            check_reason(reason, self._host.secrets),
        )
        scope = self._host.new_request(None, check_token(auth))
        return await self._to_its_end(
            staff_calls.review(self._host, self._resources, scope, *decision)
        )

    async def complete(
        self,
        tool: str,
        ref: str | int,
        outcome: Literal["succeeded", "failed"],
        data: Any = None,
        *,
        reason: str | None = None,
    ) -> EffectRecord | None:
        """Record how an action ended that its backend finished later. Call it from your webhook.

        It is safe to repeat, and needs no tool. If it contradicts a settled outcome, the effect
        gets `conflict` and goes to the inbox, and a success wins.

        Args:
            tool: The name of the tool that returned `Pending`. In a saga, that is the step's.
            ref: The `ref` that the tool gave, or the action's idempotency key.
            outcome: What happened. `failed` says that the action did not and will not happen.
            data: The action's result.
            reason: Why it failed. The user and the model read it.

        Returns:
            The effect as it now stands, or None if the completion came before its `Pending`. It is
            then kept, and applied when that is stored.

        Raises:
            OncewardError: INPUT_INVALID if a value is wrong. TOOL_EXECUTION_UNCERTAIN if you say
                `failed` of an `unknown` action while a send could still reach the backend. Call
                again after `details["notBefore"]`.
        """
        ledger, secrets = self._resources, self._host.secrets
        named = check_name("tool", tool), check_name("ref", str(ref) if type(ref) is int else ref)
        message = check_reason(reason, secrets) or "The backend reported that it failed."
        reported = Outcome("succeeded", check_data(data, secrets))
        if not _is_success(outcome):
            reported = Outcome("failed", reported.data, Failure(ErrorCode.TOOL_FAILED, message))
        observed_at = ledger.now()
        row = await ledger.write(
            lambda sql: completions.complete(sql, *named, reported, observed_at, ledger.now())
        )
        if row and row.parent:
            self._host.worker.wake()
        return row and self._record(row)

    async def resolve(
        self,
        effect_id: str,
        outcome: Literal["succeeded", "failed"],
        data: Any = None,
        *,
        by: str | None = None,
        reason: str | None = None,
        revision: int | None = None,
    ) -> EffectRecord:
        """Settle an `unknown`, `pending` or `partial` effect, once you know what happened.

        Args:
            effect_id: The effect's id.
            outcome: What happened.
            data: What the tool would have returned.
            by: Who found out, for the audit trail.
            reason: How they know, for the audit trail.
            revision: That of the record which was shown. If it has changed, nothing is done.

        Returns:
            The effect as it now stands.

        Raises:
            OncewardError: INPUT_INVALID if the effect is in another state, or is a saga with an
                open step. TOOL_EXECUTION_UNCERTAIN if you say `failed` while the call could still
                reach the backend.
        """
        finding = _is_success(outcome), check_data(data, self._host.secrets)
        decision = self._decision(effect_id, by, reason, revision)
        return self._record(await staff_calls.resolve(self._resources, decision, *finding))

    async def retry(
        self,
        effect_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        revision: int | None = None,
        auth: Auth = None,
    ) -> EffectRecord:
        """Continue a `partial` saga: from its failed step if nothing was undone, or else undoing.

        Only a step or an undo that is proved to have failed is sent again, as a new effect. `by`,
        `reason` and `revision` are those of `resolve`, and `auth` is that of `review`.

        Returns:
            The saga as it now stands. If this ledger lacks the tool, it is `pending` for one that
            has it.

        Raises:
            OncewardError: INPUT_INVALID if the effect is not `partial`, has changed since
                `revision`, or has nothing to retry. CONFIRMATION_STALE if the tool has changed.
        """
        decision = self._decision(effect_id, by, reason, revision)
        scope = self._host.new_request(None, check_token(auth))
        return await self._to_its_end(
            staff_calls.retry(self._host, self._resources, scope, decision)
        )

    async def cancel(
        self,
        effect_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        user_id: str | None = None,
    ) -> EffectRecord:
        """Withdraw an action that has not been sent.

        Args:
            effect_id: The effect's id.
            by: Who withdraws it, for the audit trail.
            reason: Why, for the audit trail.
            user_id: Give it when a user asks, so that they can cancel only their own.

        Returns:
            The effect as it now stands. Check that it is `cancelled`: one that has started is not.

        Raises:
            OncewardError: INPUT_INVALID if there is no such effect, and AUTH_REJECTED if it is
                another user's.
        """
        decision, ledger = self._decision(effect_id, by or user_id, reason), self._resources
        if user_id is None:
            return self._record(await staff_calls.cancel(ledger, decision))

        async def cancel_own(call: UserCall) -> EffectRow:
            await call.find(effect_id)
            return await staff_calls.cancel(ledger, decision)

        return await self._for_user(user_id, None, cancel_own)

    async def get(self, effect_id: str, *, user_id: str | None = None) -> EffectRecord:
        """Return an effect. Give `user_id` when you ask for a user, and leave it out for staff.

        Raises:
            OncewardError: INPUT_INVALID if there is no such effect, and AUTH_REJECTED if it is
                another user's.
        """
        check_name("effect_id", effect_id)
        if user_id is not None:
            return await self._for_user(user_id, None, lambda call: call.find(effect_id))
        database, now = self._resources.database, self._resources.now()
        return self._record(await database.read(lambda sql: effects.existing(sql, effect_id, now)))

    async def list(
        self,
        *,
        state: str | None = None,
        user_id: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> EffectPage:
        """Return a page of effects, newest first.

        Args:
            state: Only those in this state. The `unknown` ones need somebody's attention.
            user_id: Only this user's.
            tool: Only calls of this tool.
            since: Only those proposed at this time or later. It needs a time zone, as `until` does.
            until: Only those proposed before this time.
            limit: The size of the page, from 1 to 1,000.
            cursor: The `next` of the page before.

        Raises:
            OncewardError: INPUT_INVALID if a value is wrong.
        """
        if not (isinstance(limit, int) and 1 <= limit <= MAX_PAGE):
            raise input_error(f"limit must be a whole number from 1 to {MAX_PAGE:,}.")
        only = effects.Filter(
            None if state is None else check_member("state", state, EffectState),
            None if user_id is None else check_name("user_id", user_id),
            None if tool is None else check_name("tool", tool),
            *check_period(since, until),
        )
        rows, following = await self.internal.page(only, cursor, limit)
        page = EffectPage(map(self._record, rows))
        page.next = following
        return page

    async def audit(self, effect_id: str) -> AuditTrail:
        """Return every move of an effect, oldest first: when, who, from, to and why.

        Raises:
            OncewardError: INPUT_INVALID if there is no such effect.
        """

        def trail(sql: Sql) -> AuditTrail:
            now = self._resources.now()
            row = effects.existing(sql, check_name("effect_id", effect_id), now)
            transitions.catch_up(sql, row.id, now)
            return audit.trail(sql, row.id)

        return await self._resources.database.write(trail)

    async def inbox(self) -> Inbox:
        """Return what needs a person, oldest first, with about 200 of each kind at most."""
        return await inbox.items(self._resources)

    async def dismiss(
        self, item_id: str, *, by: str | None = None, reason: str | None = None
    ) -> None:
        """Take a conflict or an unmatched completion out of the inbox, once it is dealt with.

        Raises:
            OncewardError: INPUT_INVALID if the id is of neither.
        """
        decided, ledger = self._decision(item_id, by, reason)[:3], self._resources
        await ledger.database.write(lambda sql: inbox.dismiss(sql, *decided, ledger.now()))

    async def erase_user(self, user_id: str, *, by: str | None = None) -> None:
        """Delete all that is stored of a user. Their effects keep only an id, a state and moves.

        `by` names the member of staff who erases them, for the audit trail.

        Raises:
            OncewardError: TOOL_EXECUTION_UNCERTAIN while one of their effects is open.
        """
        await self._host.erase_user(user_id, by=by)

    async def run_due(self) -> None:
        """Do the worker's work that is due by the `now` clock, and return. It suits tests and cron.

        That is schedules, saga steps, reconciliation, resends, expiry and `retention`.
        """
        await self._host.worker.run_due()
        await self._host.sweep()

    async def close(self) -> None:
        """Wait for the running actions, and close the database. This also closes a runtime."""
        await self._host.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _submit(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        user_id: str,
        key: str,
        context: Mapping[str, Any] | None,
        auth: Auth,
        *,
        is_approved: bool,
    ) -> EffectRecord:
        secrets = [*self._host.secrets, *filter(None, [check_token(auth)])]
        given = check_document("arguments", arguments, ())
        if secrets and redact(given, secrets) != given:
            raise input_error("The arguments hold a token or a key, which cannot be stored.")
        asked = check_name("tool", tool), given, check_name("key", key)
        facts = None if context is None else check_document("context", context, secrets)
        return await self._for_user(
            user_id, auth, lambda call: call.submit(*asked, is_approved=is_approved), facts
        )

    async def _for_user(
        self,
        user_id: str,
        auth: Auth,
        work: Callable[[UserCall], Coroutine[Any, Any, EffectRow]],
        context: Json | None = None,
    ) -> EffectRecord:
        """Do a user's call in a task of its own, so that a send outlives a caller who leaves."""
        scope = self._host.new_request(check_name("user_id", user_id), check_token(auth))
        scope.context = (context or {}) | scope.context
        call = UserCall(self._resources, scope)
        self._host.track(task := asyncio.create_task(work(call)))
        try:
            row = await asyncio.shield(task)
            await call.mark_told(row)
        except asyncio.CancelledError:
            self._resources.background.spawn(call.mark_missed(task))
            raise
        return self._record(row)

    async def _to_its_end(self, work: Coroutine[Any, Any, EffectRow]) -> EffectRecord:
        """Do a call that may send in a task of its own, so that it outlives a caller who leaves."""
        self._host.track(task := asyncio.create_task(work))
        return self._record(await asyncio.shield(task))

    def _decision(
        self, effect_id: str, by: str | None, reason: str | None, revision: int | None = None
    ) -> staff_calls.Decision:
        if revision is not None and type(revision) is not int:
            raise input_error(f"revision must be a whole number, not {revision!r}.")
        name = None if by is None else check_name("by", by)
        reason = check_reason(reason, self._host.secrets)
        return staff_calls.Decision(check_name("effect_id", effect_id), name, reason, revision)

    def _record(self, row: EffectRow) -> EffectRecord:
        return effect_record(row, self._resources)


def _is_success(outcome: str) -> bool:
    if outcome not in ("succeeded", "failed"):
        raise input_error(f"outcome must be succeeded or failed, not {outcome!r}.")
    return outcome == "succeeded"


class SyncLedger(BlockingCalls[Ledger]):
    """A `Ledger` whose calls block. Get one from `Ledger.open_sync`, and share it between threads.

    The methods take, return and raise what those of `Ledger` do.
    """

    propose = blocking(Ledger.propose)
    approve = blocking(Ledger.approve)
    decline = blocking(Ledger.decline)
    run = blocking(Ledger.run)
    review = blocking(Ledger.review)
    resolve = blocking(Ledger.resolve)
    complete = blocking(Ledger.complete)
    retry = blocking(Ledger.retry)
    cancel = blocking(Ledger.cancel)
    inbox = blocking(Ledger.inbox)
    dismiss = blocking(Ledger.dismiss)
    get = blocking(Ledger.get)
    list = blocking(Ledger.list)
    audit = blocking(Ledger.audit)
    erase_user = blocking(Ledger.erase_user)
    run_due = blocking(Ledger.run_due)
    close = blocking(Ledger.close)

    @property
    def as_async(self) -> Ledger:
        """The same ledger with async calls, for the parts of a program that have an event loop."""
        return self._target

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
