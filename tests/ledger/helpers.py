import pytest

from onceward import OncewardError

A7 = {"order": "A7"}
ME = {"user_id": "u1"}


async def refused(call, code, words=None):
    with pytest.raises(OncewardError, match=words) as caught:
        await call
    assert caught.value.code == code
    return caught.value


async def moves(ledger, effect):
    return [(e.to_state, e.role, e.by) for e in await ledger.audit(effect.id)]


async def inbox(ledger):
    return [(item.kind, item.id) for item in await ledger.inbox()]


async def state(ledger, effect):
    return (await ledger.get(effect.id)).state
