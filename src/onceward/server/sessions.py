"""Finding and making sessions, for protocols that name them in their own way."""

import re
import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from onceward._base.json_values import digest, plain
from onceward.runtime.outside import screened
from onceward.server.wire import SESSION_PATTERN
from onceward.session import events as e
from onceward.turn.engine import Engine
from onceward.turn.request import Cancel, checked


def id_for(name: str) -> str:
    """Any name as a session id: itself, if it can be one."""
    return name if re.fullmatch(SESSION_PATTERN, name) else f"ref-{digest(name)}"


def new_id(prefix: str, user_id: str | None, idempotency_key: str | None) -> str:
    """A repeated request must find the session that it made."""
    return f"{prefix}-{digest(user_id, idempotency_key or secrets.token_hex())[:24]}"


async def make(
    engine: Engine, session_id: str, user_id: str | None, said: Sequence[tuple[str, str]] = ()
) -> str:
    """The uid of a session. If it is new, these roles and texts become its past."""
    request = checked(Cancel(), {"session_id": session_id, "user_id": user_id}, ())
    screen = partial(screened, engine, session_id, user_id)
    said = [(role, await screen(text) if role == "user" else text) for role, text in said]
    async with engine.open(request, nullcontext, is_users=False) as session:
        journal = session.journal
        if not journal.folded.seq:
            journal.append(e.ContextReplaced({}))
            for role, text in plain(said, engine.definition.secrets):
                if role == "user":
                    journal.append(e.UserSaid(text))
                elif journal.state.threads:  # a provider wants the user to speak first
                    reply = {"role": "assistant", "content": text, "metadata": {}}
                    journal.append(e.ModelReplied(reply, []), e.TurnEnded("completed", text))
        await journal.release()
        return journal.lease.uid
