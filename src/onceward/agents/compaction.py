"""Decides how to make a history fit. Sizes are in bytes of text, at about four to a token.

The steps are taken in order, and only as far as needed: a worker's largest attachments are left
out, old tool results are shortened, the oldest exchanges are dropped, and the latest exchange's
results are shortened. Shortening or dropping old exchanges leaves room to spare, so that the start
of the request then stays the same for many turns.
"""

from onceward._base.json_values import Json
from onceward.session.events import Compacted
from onceward.session.model_history import ModelHistory, shortened
from onceward.session.sizes import size_of, size_of_part

OLD_RESULT = 400
"""The number of characters that are kept of an old tool result."""


def leave_out_files(history: ModelHistory, messages: list[Json], room: int) -> Compacted | None:
    """Return a change that leaves out the attachments that a worker's task has no room for.

    A task brings every file of the conversation, whether or not the worker needs it. If the task
    does not fit, the largest files go until the rest take at most three quarters of `room`.
    `messages` are the history's messages, with their attachments as parts.
    """
    start = history.starts[-1]
    if size_of(messages[start:]) <= room:
        return None
    sizes = {
        reference["id"]: size_of_part(part)
        for stored, sent in zip(history.messages[start:], messages[start:], strict=True)
        if "attachments" in stored
        for reference, part in zip(stored["attachments"], sent["multipart_content"], strict=True)
        if not reference.get("is_left_out")
    }
    files = []
    while sizes and sum(sizes.values()) > room * 3 // 4:
        files.append(largest := max(sizes, key=sizes.__getitem__))
        del sizes[largest]
    return Compacted(files=files) if files else None


def plan(messages: list[Json], starts: list[int], room: int, most: int | None) -> Compacted | None:
    """Return the change that fits a history into `room` bytes and `most` messages.

    Return None if the history cannot shrink. `starts` are the positions at which exchanges start.
    The latest exchange is never dropped.
    """
    old, latest = messages[: starts[-1]], messages[starts[-1] :]
    is_too_large = size_of(messages) > room
    short = [shortened(message, OLD_RESULT) for message in old] if is_too_large else old
    sizes = [size_of([message]) for message in short]
    allowed = min(room * 3 // 5, max(room - size_of(latest), room // 4)) if is_too_large else room
    keep_from = 0
    if sum(sizes) > allowed:
        keep_from = next((i for i in starts if sum(sizes[i:]) <= allowed * 3 // 4), starts[-1])
    if most and len(messages) > most:
        by_count = next((i for i in starts if len(messages) - i <= most // 2), starts[-1])
        keep_from = max(keep_from, by_count)
    change = Compacted(
        exchanges=sum(start >= keep_from for start in starts) if keep_from else None,
        old_results=OLD_RESULT if short[keep_from:] != old[keep_from:] else None,
        new_results=_result_limit(latest, room - sum(sizes[keep_from:])),
    )
    return None if change == Compacted() else change


def _result_limit(messages: list[Json], room: int) -> int | None:
    """Return the length to which tool results must be cut to fit, or None if none is cut."""
    limit = longest = max((len(m["content"]) for m in messages if m["role"] == "tool"), default=0)
    while limit > OLD_RESULT and size_of(shortened(each, limit) for each in messages) > room:
        limit = max(OLD_RESULT, limit * 4 // 5)
    is_cut = limit < longest and any(shortened(each, limit) is not each for each in messages)
    return limit if is_cut else None
