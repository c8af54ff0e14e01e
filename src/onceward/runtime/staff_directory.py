"""An app's members of staff, each with a role and a personal key. Only the key's hash is stored."""

import secrets
import unicodedata
from typing import Literal, NamedTuple, get_args

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.errors import input_error
from onceward.ledger import audit, changes
from onceward.ledger.resources import LedgerResources
from onceward.store.credentials import hashed
from onceward.store.database import HERE, Duplicate, Sql
from onceward.validate import check_member, check_name

Role = Literal["viewer", "support", "reviewer", "admin"]
KEY_PREFIX = "ows_"

_FIELDS = "id, name, role, user_id, created_at"


class Member(NamedTuple):
    id: str
    name: str
    role: Role
    user_id: str | None
    """Their id as a customer, if they are one. They cannot decide that customer's actions."""
    created_at: int

    def to_dict(self) -> Json:
        named = {"id": self.id, "name": self.name, "role": self.role, "userId": self.user_id}
        return named | {"createdAt": as_datetime(self.created_at).isoformat()}


class StaffDirectory:
    """Each change is an act in the audit trail, and `by` names who makes it."""

    def __init__(self, ledger: LedgerResources) -> None:
        self._database = ledger.database
        self._now = ledger.now

    async def add(self, name: str, role: str, user_id: str | None, by: str | None) -> Json:
        """Add a member, and return them with their `key`, which cannot be read again."""
        if any(unicodedata.category(each) in ("Cc", "Zl", "Zp") for each in name.strip()):
            raise input_error("name must be one line, without control characters.")
        key = KEY_PREFIX + secrets.token_urlsafe(30)
        member = Member(
            f"stf_{secrets.token_hex(8)}",
            check_name("name", name.strip()),
            check_member("role", role, get_args(Role)),  # type: ignore[arg-type]
            None if user_id is None else check_name("user_id", user_id),
            self._now(),
        )

        def store(sql: Sql) -> None:
            statement = """INSERT INTO onceward_staff
                VALUES (:id, :app, :environment, :name, :role, :user_id, :hash, :created_at)"""
            sql.change(statement, hash=hashed(key), **member._asdict())
            self._record(sql, "staff.added", member, by)

        try:
            await self._database.write(store)
        except Duplicate:
            message = f"A member of staff is already called {member.name!r}."
            raise input_error(f"{message} Revoke their key first, or use another name.") from None
        return member.to_dict() | {"key": key}

    async def revoke(self, id_or_name: str, by: str | None) -> bool:
        """Remove a member, and return whether there was one."""
        where = f"{HERE} AND :given IN (id, name)"

        def remove(sql: Sql) -> bool:
            statement = f"DELETE FROM onceward_staff WHERE {where} RETURNING {_FIELDS}"
            for row in (rows := sql.all(statement, given=id_or_name)):
                self._record(sql, "staff.revoked", Member(*row), by)
            return bool(rows)

        return await self._database.write(remove)

    async def members(self) -> list[Member]:
        query = f"SELECT {_FIELDS} FROM onceward_staff WHERE {HERE} ORDER BY name"
        return [Member(*row) for row in await self._database.read(lambda sql: sql.all(query))]

    async def find(self, key: str) -> Member | None:
        query = f"SELECT {_FIELDS} FROM onceward_staff WHERE {HERE} AND hash = :hash"
        row = await self._database.read(lambda sql: sql.one(query, hash=hashed(key)))
        return Member(*row) if row else None

    def _record(self, sql: Sql, act: str, member: Member, by: str | None) -> None:
        reason = f"{member.name}, with the role {member.role}."
        changes.record_act(sql, act, audit.staff(by), self._now(), reason=reason)
