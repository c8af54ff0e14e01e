"""Which member of staff is working on each item of the inbox.

An owner tells colleagues to leave an item alone. It grants nothing: the first decision stands.
"""

from onceward._base.json_values import digest
from onceward.store.database import HERE, Sql

KEPT_MS = 30 * 86_400_000
"""How long an item keeps its owner."""
_ONE = f"{HERE} AND item = :item"


def key_of(kind: str, *identity: str) -> str:
    """Return the key under which an item's owner is stored. It says nothing about a customer."""
    return f"{kind}-{digest(*identity)[:24]}"


def by_key(sql: Sql, now: int) -> dict[str, str]:
    query = f"SELECT item, owner FROM onceward_owners WHERE {HERE} AND at > :since"
    return dict(sql.all(query, since=now - KEPT_MS))


def replace(sql: Sql, key: str, shown: str | None, owner: str | None, now: int) -> str | None:
    """Give an item to `owner`, or to nobody, if `shown` still has it. Return who has it then."""
    sql.change(f"DELETE FROM onceward_owners WHERE {HERE} AND at <= :old", old=now - KEPT_MS)
    sql.change(
        f"DELETE FROM onceward_owners WHERE {_ONE} AND owner = :shown", item=key, shown=shown
    )
    if owner:
        sql.change(
            """INSERT INTO onceward_owners VALUES (:app, :environment, :item, :owner, :now)
            ON CONFLICT DO NOTHING""",
            item=key,
            owner=owner,
            now=now,
        )
    found = sql.one(f"SELECT owner FROM onceward_owners WHERE {_ONE}", item=key)
    return found[0] if found else None
