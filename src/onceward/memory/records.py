"""Memory records. One that has expired is unreadable at once, and deleted by the next sweep."""

from collections.abc import Mapping

import orjson

from onceward._base.clock import Clock
from onceward._base.json_values import Json, copied
from onceward._base.suggestions import unknown_name
from onceward.context import CallContext, TurnContext
from onceward.definition.memory_store import SESSION_META, Address, StoreSpec
from onceward.store.database import HERE, Database, Sql

_THIS = f"{HERE} AND store = :store AND record = :record"
_IS_LIVE = """data IS NOT NULL AND (expires_at IS NULL OR expires_at > :now)
    AND NOT EXISTS (SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_memory.session
        AND s.expires_at <= :now AND s.lease_until <= NOW_MS)"""


class StoredMemory:
    def __init__(self, database: Database, stores: Mapping[str, StoreSpec], now: Clock) -> None:
        self._database = database
        self._stores = stores
        self._now = now

    async def get(self, store: str, scope: CallContext) -> Json | None:
        if store == SESSION_META:
            metadata: Json = copied(scope.request.metadata)
            return metadata
        address = _address(self._spec(store), scope)
        return await self._database.read(lambda sql: _read(sql, address, self._now()))

    async def merge(self, store: str, fields: Json, scope: CallContext) -> Json:
        spec = self._spec(store)
        address = _address(spec, scope)

        def write(sql: Sql) -> Json:
            if (address.user_id or address.session) and not _still_stands(sql, scope.request):
                raise ValueError(
                    "Nothing was stored: this conversation has been erased or cleared."
                )
            # This locks the row, whether or not it was there, so no other write comes between.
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
                WHERE {_THIS}""",
                data=spec.checked(record),
                expires=spec.retention_ms and now + spec.retention_ms,
                **address._asdict(),
            )
            return record

        return await self._database.write(write)

    async def delete(self, store: str, scope: CallContext) -> None:
        address = _address(self._spec(store), scope)
        statement = f"DELETE FROM onceward_memory WHERE {_THIS}"
        await self._database.write(lambda sql: sql.change(statement, **address._asdict()))

    def _spec(self, store: str) -> StoreSpec:
        if store == SESSION_META:
            raise ValueError(f"{SESSION_META} is read-only.")
        if store not in self._stores:
            raise ValueError(unknown_name("memory store", store, self._stores))
        return self._stores[store]


def erase(sql: Sql, user_id: str) -> None:
    sql.change(f"DELETE FROM onceward_memory WHERE {HERE} AND user_id = :user", user=user_id)


def sweep(sql: Sql, now: int) -> None:
    sql.change(f"DELETE FROM onceward_memory WHERE {HERE} AND expires_at <= :now", now=now)


def _address(spec: StoreSpec, scope: CallContext) -> Address:
    return spec.address(scope.request.user_id, scope.request.session_uid, scope.context)


def _still_stands(sql: Sql, request: TurnContext) -> bool:
    """Lock the row that a request rests on, so that an erasure comes wholly before it or after."""
    if request.reviewed_effect:  # whose session may have expired long ago
        statement = (
            "UPDATE onceward_effects SET sends = sends WHERE id = :id AND frozen IS NOT NULL"
        )
        return bool(sql.change(statement, id=request.reviewed_effect))
    statement = "UPDATE onceward_sessions SET seq = seq WHERE uid = :uid"
    return not request.session_uid or bool(sql.change(statement, uid=request.session_uid))


def _read(sql: Sql, address: Address, now: int) -> Json | None:
    query = f"SELECT data FROM onceward_memory WHERE {_THIS} AND {_IS_LIVE}"
    row = sql.one(query, now=now, **address._asdict())
    record: Json | None = orjson.loads(row[0]) if row else None
    return record
