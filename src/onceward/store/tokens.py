"""Users' tokens, remembered for a while so that a later call can go without one.

With an encryption key they are sealed in a table of their own. Without, they stay in this process.
"""

from onceward._base.encryption import Cipher
from onceward.errors import require_extra
from onceward.store.database import Sql

TTL_MS = 30 * 60_000


class TokensInMemory:
    def __init__(self) -> None:
        self._tokens: dict[str, tuple[str, int]] = {}

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        """Remember the token that a user brought, or else recall the last. Either is a use."""
        if token := given or self.recall(sql, uid, now):
            self._tokens[uid] = token, now + TTL_MS
        return token

    def recall(self, sql: Sql, uid: str, now: int) -> str | None:
        """The remembered token, with its life left as it is."""
        token, expires_at = self._tokens.get(uid, ("", 0))
        return token if expires_at > now else None

    def forget(self, uid: str) -> None:
        self._tokens.pop(uid, None)

    def sweep(self, sql: Sql, now: int) -> None:
        for uid, (_, expires_at) in list(self._tokens.items()):
            if expires_at <= now:
                self.forget(uid)

    def close(self) -> None:
        self._tokens.clear()


class SealedTokens:
    def __init__(self, key: str | bytes) -> None:
        require_extra("An encryption_key", "encryption", "cryptography")
        self.seal = Cipher(key, "tokens")

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        if token := given or self.recall(sql, uid, now):
            sql.change(
                """INSERT INTO onceward_tokens VALUES (:uid, :sealed, :expires)
                ON CONFLICT (session) DO UPDATE
                SET sealed = excluded.sealed, expires_at = excluded.expires_at""",
                uid=uid,
                sealed=self.seal.close(f"{uid} {token}"),
                expires=now + TTL_MS,
            )
        return token

    def recall(self, sql: Sql, uid: str, now: int) -> str | None:
        query = "SELECT sealed FROM onceward_tokens WHERE session = :uid AND expires_at > :now"
        if not (row := sql.one(query, uid=uid, now=now)):
            return None
        # If the key was changed, the user must bring their token again.
        sealed_for, _, token = (self.seal.open(row[0]) or "").partition(" ")
        return token if sealed_for == uid else None

    def forget(self, uid: str) -> None:
        """The row goes with its session."""

    def sweep(self, sql: Sql, now: int) -> None:
        sql.change(
            """DELETE FROM onceward_tokens WHERE expires_at <= :now AND EXISTS (
                SELECT 1 FROM onceward_sessions
                WHERE uid = session AND app = :app AND environment = :environment)""",
            now=now,
        )

    def close(self) -> None:
        """Nothing is held here."""


Tokens = TokensInMemory | SealedTokens
