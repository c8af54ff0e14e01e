"""Remembers the user's token for each session, so that a later call can omit the token.

With an encryption key, tokens are stored encrypted in a table of their own. Without a key, they
stay in this process's memory. A token is forgotten `TTL_MS` after it was last used.
"""

from onceward._base.encryption import Cipher
from onceward.errors import require_extra
from onceward.store.database import Sql

TTL_MS = 30 * 60_000


class TokensInMemory:
    """Keeps tokens in this process only. The methods take `sql` to match `SealedTokens`."""

    def __init__(self) -> None:
        self._tokens: dict[str, tuple[str, int]] = {}

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        """Return the given token, or else the remembered token, and restart its lifetime."""
        if token := given or self.recall(sql, uid, now):
            self._tokens[uid] = token, now + TTL_MS
        return token

    def recall(self, sql: Sql, uid: str, now: int) -> str | None:
        """Return the remembered token, if any, without extending its lifetime."""
        token, expires_at = self._tokens.get(uid, ("", 0))
        return token if expires_at > now else None

    def forget(self, uid: str) -> None:
        self._tokens.pop(uid, None)

    def sweep(self, sql: Sql, now: int) -> None:
        """Forget the tokens that have expired."""
        for uid, (_, expires_at) in list(self._tokens.items()):
            if expires_at <= now:
                self.forget(uid)

    def close(self) -> None:
        self._tokens.clear()


class SealedTokens:
    """Keeps tokens encrypted in the database, where every process with the key can read them.

    The session's uid is encrypted with the token, so a row copied to another session is ignored.
    """

    def __init__(self, key: str | bytes) -> None:
        require_extra("An encryption_key", "encryption", "cryptography")
        self.seal = Cipher(key, "tokens")

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        """Return the given token, or else the remembered token, and restart its lifetime."""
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
        """Return the remembered token, if any, without extending its lifetime."""
        query = "SELECT sealed FROM onceward_tokens WHERE session = :uid AND expires_at > :now"
        if not (row := sql.one(query, uid=uid, now=now)):
            return None
        # After a change of key, decryption fails and the user must send the token again.
        sealed_for, _, token = (self.seal.open(row[0]) or "").partition(" ")
        return token if sealed_for == uid else None

    def forget(self, uid: str) -> None:
        """Do nothing, because the token's row is deleted with its session."""

    def sweep(self, sql: Sql, now: int) -> None:
        """Delete this app's expired tokens."""
        sql.change(
            """DELETE FROM onceward_tokens WHERE expires_at <= :now AND EXISTS (
                SELECT 1 FROM onceward_sessions
                WHERE uid = session AND app = :app AND environment = :environment)""",
            now=now,
        )

    def close(self) -> None:
        """Do nothing, because no token is held in memory."""


Tokens = TokensInMemory | SealedTokens
