"""Encrypts the variables and connections that the platform stores, with its secret key."""

from typing import Any

import orjson

from onceward._base.encryption import Cipher
from onceward._base.json_values import dumps
from onceward.errors import config_error
from onceward.platform.store import access, sealed
from onceward.store.database import Sql
from onceward.store.tokens import SealedTokens

_PURPOSE = "platform"
_WRONG_KEY = (
    "This database was encrypted with a different key. Restore the original ONCEWARD_SECRET_KEY, "
    "or the original secret.key in the --data folder. To replace that key, give it as "
    "ONCEWARD_PREVIOUS_SECRET_KEY."
)
_REPLACED = "The database's secret key has been replaced. Restart this replica with the new key."


class Vault:
    """Encrypts and decrypts JSON values.

    The setting `seal` is encrypted too, and so shows which key the database uses.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._cipher = Cipher(key, _PURPOSE)

    def unlock(self, sql: Sql, previous_key: str = "") -> None:
        """Move what `previous_key` encrypted over to this key, and check that this key fits.

        Raises:
            OncewardError: If the database was encrypted with neither key.
        """
        if previous_key:
            old = Cipher(previous_key, _PURPOSE)
            sealed.encrypt_again(sql, sealed.OF_THE_PLATFORM, old, self._cipher)
            for_tokens = SealedTokens(previous_key).seal, SealedTokens(self._key).seal
            sealed.encrypt_again(sql, sealed.OF_THE_RUNTIMES, *for_tokens)
        if not self._fits(sql):
            raise config_error([_WRONG_KEY])

    def encrypt(self, sql: Sql, value: Any) -> str:
        """Return a value as text to store in this transaction, unless the key has been replaced."""
        if not self._fits(sql):
            raise config_error([_REPLACED])
        return self._cipher.close(dumps(value))

    def decrypt(self, stored: str) -> Any:
        """Return a stored value, or raise an OncewardError if another key encrypted it."""
        if (text := self._cipher.open(stored)) is None:
            raise config_error([_REPLACED])
        return orjson.loads(text)

    def _fits(self, sql: Sql) -> bool:
        return bool(self._cipher.open(access.get_or_set(sql, "seal", self._cipher.close("seal"))))
