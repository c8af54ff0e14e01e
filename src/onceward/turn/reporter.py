"""Making sure that the user hears of every outcome.

An effect's row has an `untold` flag. It is cleared only when a result that names the outcome is
committed for a caller who is still waiting. Until then, every result for that user repeats it.
"""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from onceward.context import TurnContext
from onceward.errors import OncewardError
from onceward.ledger import effects, wording
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import PARKED
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.records import effect_summary
from onceward.results import Effect, Notice, Result
from onceward.session.events import CallFinished
from onceward.session.state import State
from onceward.turn.engine import Engine
from onceward.turn.notices import add_notices, notice_of
from onceward.turn.open_session import OpenSession
from onceward.turn.recovery import is_news
from onceward.turn.result import Draft, is_named_by
from onceward.turn.tool_runner import ToolRunner


class OutcomeReporter:
    """Adds outcomes to one turn's result, and keeps track of which the user has been told."""

    def __init__(
        self, engine: Engine, session: OpenSession, scope: TurnContext, runner: ToolRunner
    ) -> None:
        self._engine = engine
        self._session = session
        self._scope = scope
        self._runner = runner
        self._named: Collection[str] = ()
        """The ids of the effects whose outcome the turn's own reply gives."""
        self._is_by_agent = False
        """Whether that reply is in an agent's words, which may say anything."""
        self._told: list[tuple[str, str]] = []

    def note_reply(self, failure: Failure | None) -> None:
        """Work out which of this turn's outcomes the reply is about. Those need no notice."""
        state, effect_of = self._session.journal.state, self._runner.effect_of
        turn = state.turn
        self._is_by_agent = bool(turn.reply and not failure)
        if failure:
            named = [each for each in turn.results if is_named_by(failure, each.outcome)]
        elif turn.reply:
            named = turn.results[: turn.seen]
        elif state.pause:
            self._named = self._runner.named_in_prompt
            return
        elif self._scope.for_customer and turn.presentation == "ai":
            named = [last for last in turn.results[-1:] if self._is_shown_to_customer(last)]
        else:
            named = [last for last in turn.results[-1:] if not _is_silent(last.outcome)]
        self._named = {effect_of[each.call_id] for each in named if each.call_id in effect_of}

    def unsent_actions(self) -> str:
        """Return a sentence for each action that has ended in this turn without being sent."""
        journal, tools = self._session.journal, self._engine.definition.tools
        results = journal.state.turn.results
        calls = Counter(each.tool for each in results)
        calls[journal.state.pause.call.tool if journal.state.pause else ""] += 1
        answered = {each.tool for each in results if each.outcome.state in ("declined", "blocked")}
        dropped = [
            wording.dropped(each.tool, str(each.state))
            for each in journal.closed_proposals
            if each.state == "expired" or each.tool not in answered
        ]
        unsent = [
            wording.not_run(each.tool, each.outcome, is_only_call=calls[each.tool] == 1)
            for position, each in enumerate(results)
            if (tool := tools.get(each.tool))
            and (tool.is_declared_effect or tool.needs_confirmation)
            and each.outcome.state != "succeeded"
            and each.call_id not in self._runner.effect_of
            and not _was_corrected(journal.state, position)
        ]
        return "\n".join(dict.fromkeys([*dropped, *unsent]))

    def result(self, draft: Draft, *, is_reply: bool = False, by_agent: bool = False) -> Result:
        """Complete a result with its effects, and with a notice for each outcome that it omits.

        Args:
            draft: The result so far.
            is_reply: Whether this is the reply that `note_reply` saw, and not a later error.
            by_agent: Whether an agent wrote the message. The notices then follow it.
        """
        scope = self._scope
        add_notices(draft, self._notices(self._named if is_reply else ()), after_reply=by_agent)
        draft.effects = list(
            {each.id: each for each in (*draft.effects, *self._effects())}.values()
        )
        scope.remarks.handed_off = self._session.journal.state.is_handed_off
        return draft.finish(scope.session_id, scope.request_id, scope.meta())

    def mark_told(self, result: Result) -> None:
        """Have the turn's last commit record the outcomes that this result gives."""
        # A warning that mentions another turn's effect does not give that effect's outcome.
        only_mentioned = {effect.id for effect in self._runner.mentioned}
        only_mentioned -= {*self._runner.effects.sent, *(n.effect_id for n in result.notices)}
        told = (e for e in result.effects if e.id not in only_mentioned and e.state != "started")
        self._told, now = [(effect.id, str(effect.state)) for effect in told], self._engine.now()
        self._session.journal.defer(lambda sql: effects.mark_told(sql, self._told, now))

    def report_again(self) -> None:
        """Undo `mark_told` in the background, if it has been committed."""
        if self._told and self._session.journal.is_released:
            self._engine.background.spawn(self.mark_untold())

    async def mark_untold(self) -> None:
        """Undo `mark_told`, because the caller left before the result reached them."""
        ids, self._told = [effect_id for effect_id, _ in self._told], []
        if ids:
            with suppress(OncewardError):
                await self._engine.database.write(lambda sql: effects.mark_untold(sql, ids))

    def _is_shown_to_customer(self, result: CallFinished) -> bool:
        """Whether a result that no model put into words is in the reply, and not withheld."""
        tool = self._engine.definition.tools.get(result.tool)
        is_direct = bool(tool and tool.return_direct) and not _is_silent(result.outcome)
        return is_direct or result.outcome.state != "succeeded"

    def _notices(self, named: Collection[str]) -> list[Notice]:
        """Return notices of earlier outcomes that are news, and of this turn's unnamed ones."""
        known, sent = self._session.effects, self._runner.effects.sent
        earlier = {row.id: sent.get(row.id, row) for row in known.values() if is_news(row)}
        named = [each for each in named if each in sent and not self._needs_notice(sent[each])]
        own = (row for row in sent.values() if row.exclusion and row.id not in (*earlier, *named))
        return [
            *(notice_of(row, is_earlier=True) for row in earlier.values()),
            *(notice_of(row, is_earlier=False) for row in own),
        ]

    def _needs_notice(self, row: EffectRow) -> bool:
        """Whether a reply about an effect could pass for a plain success, when it is not one."""
        if row.state in PARKED or (row.is_saga and row.state == "started"):
            return True
        if row.state == "succeeded":
            return bool(wording.steps_text(row))
        return self._is_by_agent

    def _effects(self) -> list[Effect]:
        session, runner = self._session, self._runner
        rows = *filter(is_news, session.effects.values()), *runner.effects.sent.values()
        return [*map(effect_summary, rows), *session.journal.closed_proposals, *runner.mentioned]


def _was_corrected(state: State, position: int) -> bool:
    """Whether a call was invalid, and its model saw that and then called the same tool again."""
    turn = state.turn
    result, seen_at = turn.results[position], [n for n in turn.seen_before if n > position]
    if result.outcome.state != "invalid" or not seen_at:
        return False
    later = [each.tool for each in turn.results[seen_at[0] :]]
    return result.tool in (*later, state.pause and state.pause.call.tool)


def _is_silent(outcome: Outcome) -> bool:
    """Whether a success has no data that a client could show in place of words."""
    return outcome.state == "succeeded" and not outcome.failure and outcome.data in (None, "")
