"""Users' tokens, remembered for a while so that a later call can go without one.

With an encryption key they are sealed in a table of their own. Without, they stay in this process.
"""

import base64
import hashlib

from agent_runtime.store.database import Sql

TTL_MS = 30 * 60_000


class TokensInMemory:
    def __init__(self) -> None:
        self._tokens: dict[str, tuple[str, int]] = {}

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        """Remember the token that a call brought, or else recall the last. Either is a use."""
        known, expires_at = self._tokens.pop(uid, ("", 0))
        token = given or (known if expires_at > now else None)
        if token:
            self._tokens[uid] = token, now + TTL_MS
        return token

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
        from cryptography.fernet import Fernet

        secret = key.encode() if isinstance(key, str) else key
        derived = hashlib.scrypt(secret, salt=b"onceward tokens", n=2**14, r=8, p=1, dklen=32)
        self._fernet = Fernet(base64.urlsafe_b64encode(derived))

    def exchange(self, sql: Sql, uid: str, given: str | None, now: int) -> str | None:
        if token := given or self._recall(sql, uid, now):
            sql.change(
                """INSERT INTO onceward_tokens VALUES (:uid, :sealed, :expires)
                ON CONFLICT (session) DO UPDATE
                SET sealed = excluded.sealed, expires_at = excluded.expires_at""",
                uid=uid,
                sealed=self._fernet.encrypt(f"{uid} {token}".encode()).decode(),
                expires=now + TTL_MS,
            )
        return token

    def _recall(self, sql: Sql, uid: str, now: int) -> str | None:
        from cryptography.fernet import InvalidToken

        query = "SELECT sealed FROM onceward_tokens WHERE session = :uid AND expires_at > :now"
        if not (row := sql.one(query, uid=uid, now=now)):
            return None
        try:
            sealed_for, _, token = self._fernet.decrypt(row[0]).decode().partition(" ")
        except InvalidToken:  # the key was changed, so the user must bring their token again
            return None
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
