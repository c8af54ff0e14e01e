from onceward.platform.store.schema import PLATFORM
from onceward.platform.vault import Vault
from onceward.store.connect import open_database
from onceward.store.runs import NewRun
from onceward.store.tokens import SealedTokens
from tests.support.apps import User
from tests.support.stores import query

OLD, NEW = "the old secret key", "the new secret key"


async def test_users_tokens_and_callbacks_move_to_a_new_key(start, store, bank):
    runtime = await start(*bank.tools, authentication={"encryption_key": OLD}, worker=False)
    await User(runtime, auth={"token": "remembered"}).invoke("balance")
    [(uid,)] = query(store, "SELECT uid FROM onceward_sessions")
    sealed = map(runtime.internal.token_cipher.close, ["a callback", "queued"])
    await runtime.internal.runs.add(NewRun("run-1", uid, "call", "{}", *sealed))

    database = await open_database(store, "", "", PLATFORM)
    try:
        await database.write(Vault(OLD).unlock)
        await database.write(lambda sql: Vault(NEW).unlock(sql, OLD))
    finally:
        await database.close()
    [row] = query(store, "SELECT sealed, callback, token FROM onceward_tokens, onceward_runs")
    assert [*map(SealedTokens(NEW).seal.open, row)] == [f"{uid} remembered", "a callback", "queued"]
