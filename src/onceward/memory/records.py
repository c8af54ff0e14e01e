"""Stores the records of an app's memory stores.

An expired record becomes unreadable at once, and the next sweep deletes it.
"""

from collections.abc import Mapping

import orjson

from onceward._base.clock import Clock
from onceward._base.json_values import Json, copied
from onceward._base.suggestions import unknown_name
from onceward.context import CallContext, TurnContext
from onceward.definition.memory_store import SESSION_META, Address, StoreSpec
from onceward.ledger import effects
from onceward.store.database import HERE, Database, Sql

_THIS_RECORD = f"{HERE} AND store = :store AND record = :record"
_IS_LIVE = """data IS NOT NULL AND (expires_at IS NULL OR expires_at > :now)
    AND NOT EXISTS (SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_memory.session
        AND s.expires_at <= :now AND s.lease_until <= NOW_MS)"""


class StoredMemory:
    """Reads and writes memory records in the database, on behalf of a tool call.

    The store's definition and the call's context together select the record. Every method raises
    ValueError for an unknown store, and the two that write also do so for the read-only store of
    session metadata.
    """

    def __init__(self, database: Database, stores: Mapping[str, StoreSpec], now: Clock) -> None:
        self._database = database
        self._stores = stores
        self._now = now

    async def get(self, store: str, call: CallContext) -> Json | None:
        """Return the call's record in `store`, or None if it is missing or has expired."""
        if store == SESSION_META:
            metadata: Json = copied(call.request.metadata)
            return metadata
        address = _address(self._spec(store), call)
        return await self._database.read(lambda sql: _read(sql, address, self._now()), brief=True)

    async def merge(self, store: str, fields: Json, call: CallContext) -> Json:
        """Set top-level `fields` in the call's record, and return the whole record.

        The write is atomic, and restarts the record's retention period.

        Raises:
            ValueError: The store rejects the merged record, or the conversation has been erased or
                cleared.
        """
        spec = self._spec(store)
        address = _address(spec, call)

        def write(sql: Sql) -> Json:
            if (address.user_id or address.session) and not _lock_owning_row(sql, call.request):
                raise ValueError(
                    "Nothing was stored: this conversation has been erased or cleared."
                )
            # The upsert locks the row, even a new one, so that no other write can come between
            # the read and the update below.
            sql.change(
                """INSERT INTO onceward_memory (app, environment, store, record)
                VALUES (:app, :environment, :store, :record)
                ON CONFLICT (app, environment, store, record) DO UPDATE SET store = :store""",
                **address._asdict(),
            )
            now = self._now()
            record = (_read(sql, address, now) or {}) | fields
            sql.change(
                f"""UPDATE onceward_memory
                SET data = :data, user_id = :user_id, session = :session, expires_at = :expires
                WHERE {_THIS_RECORD}""",
                data=spec.checked(record),
                expires=spec.retention_ms and now + spec.retention_ms,
                **address._asdict(),
            )
            return record

        return await self._database.write(write)

    async def delete(self, store: str, call: CallContext) -> None:
        """Delete the call's record in `store`, if there is one."""
        address = _address(self._spec(store), call)
        statement = f"DELETE FROM onceward_memory WHERE {_THIS_RECORD}"
        await self._database.write(lambda sql: sql.change(statement, **address._asdict()))

    def _spec(self, store: str) -> StoreSpec:
        if store == SESSION_META:
            raise ValueError(f"{SESSION_META} is read-only.")
        if store not in self._stores:
            raise ValueError(unknown_name("memory store", store, self._stores))
        return self._stores[store]


def erase(sql: Sql, user_id: str) -> None:
    """Delete all of a user's records."""
    sql.change(f"DELETE FROM onceward_memory WHERE {HERE} AND user_id = :user", user=user_id)


def sweep(sql: Sql, now: int) -> None:
    """Delete the records that have expired."""
    sql.change(f"DELETE FROM onceward_memory WHERE {HERE} AND expires_at <= :now", now=now)


def _address(spec: StoreSpec, call: CallContext) -> Address:
    return spec.address(call.request.user_id, call.request.session_uid, call.context)


def _lock_owning_row(sql: Sql, request: TurnContext) -> bool:
    """Lock the request's session or effect. Return False if that has been erased.

    The lock makes a concurrent erasure happen entirely before or entirely after the write.
    """
    if request.effect_id:  # the effect may have no session, or one that expired long ago
        return effects.lock(sql, request.effect_id)
    statement = "UPDATE onceward_sessions SET seq = seq WHERE uid = :uid"
    return not request.session_uid or bool(sql.change(statement, uid=request.session_uid))


def _read(sql: Sql, address: Address, now: int) -> Json | None:
    query = f"SELECT data FROM onceward_memory WHERE {_THIS_RECORD} AND {_IS_LIVE}"
    row = sql.one(query, now=now, **address._asdict())
    record: Json | None = orjson.loads(row[0]) if row else None
    return record
