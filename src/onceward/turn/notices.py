"""Notices: sentences about outcomes that the runtime writes and adds to a result.

An outcome counts as told only once a reply has named it. Every client shows a result's `message` or
its error's message, so notices are put there. No model can change or omit them.
"""

from onceward._base.json_values import as_text
from onceward.ledger.effects import EffectRow
from onceward.ledger.wording import name_of, state_text
from onceward.results import Notice
from onceward.turn.result import Draft


def notice_of(row: EffectRow, *, is_earlier: bool) -> Notice:
    """Return the notice of an effect's state. `is_earlier` means it is from an earlier turn."""
    if not row.tool:  # A tombstone no longer names its tool.
        subject = "An earlier action"
    else:
        subject = f"An earlier action, {name_of(row)}," if is_earlier else name_of(row)
    return Notice(effect_id=row.id, text=state_text(row, subject))


def add_notices(draft: Draft, notices: list[Notice], *, after_reply: bool) -> None:
    """Add notices to a result, and put their sentences into its message and its error's message.

    The sentences come first, unless `after_reply` is set. They follow a model's reply, because
    that may already have been streamed.
    """
    had = {each.effect_id: each for each in draft.notices}  # a replayed result has some already
    if not (fresh := [each for each in notices if had.get(each.effect_id) != each]):
        return
    outdated = [had[each.effect_id].text for each in fresh if each.effect_id in had]
    news = "\n".join(each.text for each in fresh)

    def with_news(text: str | None) -> str:
        text = text or ""
        for sentence in outdated:
            text = text.replace(sentence, "").strip()
        return "\n\n".join(filter(None, (text, news) if after_reply else (news, text)))

    # A client shows the data when there is no message, so the new message must include the data.
    is_silent = not draft.message and not draft.error
    draft.notices = list((had | {each.effect_id: each for each in fresh}).values())
    draft.message = with_news(as_text(draft.data) if is_silent else draft.message)
    if draft.error:
        draft.error = draft.error.model_copy(update={"message": with_news(draft.error.message)})
