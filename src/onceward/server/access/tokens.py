"""The JWTs that stand for customers: those that this server signs, and those of the team's own."""

import asyncio
import hmac
import math
import time
from typing import Any

import aiohttp
import jwt
import orjson
from starlette.exceptions import HTTPException

from onceward._base import http_pool
from onceward._base.json_values import Json, dumps
from onceward._base.logs import log
from onceward.guards.guests import is_guest
from onceward.ledger.resources import LedgerResources
from onceward.server.access.principals import Principal
from onceward.server.access.settings import Provider
from onceward.store import credentials
from onceward.validate import is_name

ISSUER = "onceward"
KEYS_FRESH_SECONDS = 300
"""A key that the provider has withdrawn is accepted for this long at most, if it can be reached."""
KEYS_USABLE_SECONDS = 3600
REFETCH_SECONDS = 2
"""Tokens that name an unknown key cause no more than one fetch in this time."""
MAX_JWKS = 1024 * 1024

_ASYMMETRIC = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
_ASYMMETRIC += ["ES256", "ES384", "ES512", "EdDSA"]
_OPTIONS: Any = {"require": ["exp", "sub"], "verify_iat": False}


class OwnTokens:
    """Signs and verifies tokens for one app and environment.

    The signing key is made from the server's secret and a random salt in the database. So every
    replica has it, a copy of the database does not, and a token gives no way to guess the secret.
    """

    def __init__(self, ledger: LedgerResources, secret: str) -> None:
        self._database = ledger.database
        self._audience = dumps([ledger.app_id, ledger.environment])
        self._secret = secret
        self._key: bytes | None = None

    async def issue(self, user_id: str, seconds: int, bindings: Json) -> tuple[str, int]:
        """Return a token, and when it expires."""
        expires_at = math.ceil(time.time()) + seconds
        claims = {"iss": ISSUER, "aud": self._audience, "sub": user_id, "exp": expires_at}
        claims |= {"bindings": bindings} if bindings else {}
        return jwt.encode(claims, await self._signing_key(), "HS256"), expires_at

    async def verify(self, token: str) -> Principal:
        key = await self._signing_key()
        claims = jwt.decode(token, key, ["HS256"], _OPTIONS, audience=self._audience, issuer=ISSUER)
        return Principal(
            "guest" if is_guest(claims["sub"]) else "user",
            claims["sub"],
            bindings=claims.get("bindings", {}),
            expires_at=claims["exp"],
        )

    async def _signing_key(self) -> bytes:
        if not self._key:
            salt = await self._database.write(credentials.salt)
            self._key = hmac.digest(salt.encode(), self._secret.encode(), "sha256")
        return self._key


class ProviderTokens:
    """Verifies a provider's tokens with its public keys, which are fetched again as they change."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._keys: list[Json] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, token: str) -> Principal:
        header, (_, issuer, audience) = jwt.get_unverified_header(token), self._provider
        if (algorithm := header.get("alg")) not in _ASYMMETRIC:
            raise jwt.InvalidAlgorithmError("It must be signed with a public-key algorithm")
        found = await self._key(header.get("kid"))
        key = jwt.PyJWK(found, found.get("alg", algorithm))
        claims = jwt.decode(token, key, _ASYMMETRIC, _OPTIONS, audience=audience, issuer=issuer)
        if not is_name(claims["sub"]) or is_guest(claims["sub"]):
            raise jwt.InvalidTokenError("Its sub cannot be a user's id")
        return Principal("user", claims["sub"], expires_at=float(claims["exp"]))

    async def _key(self, id: str | None) -> Json:
        if not self._find(id) or _age(self._fetched_at) > KEYS_FRESH_SECONDS:
            async with self._fetching:
                if _age(self._tried_at) > REFETCH_SECONDS:
                    await self._fetch()
        if (key := self._find(id)) and _age(self._fetched_at) <= KEYS_USABLE_SECONDS:
            return key
        if self._fetched_at < self._tried_at:
            message = (
                "The identity provider's keys cannot be fetched, so the token was not checked."
            )
            raise HTTPException(503, message, {"retry-after": str(REFETCH_SECONDS)})
        raise jwt.InvalidTokenError("The identity provider does not list the key that signed it")

    def _find(self, id: str | None) -> Json | None:
        matches = [key for key in self._keys if id in (None, key.get("kid"))]
        return matches[0] if len(matches) == 1 else None

    async def _fetch(self) -> None:
        client = await http_pool.client(fresh=True)
        try:
            async with asyncio.timeout(5), client.get(self._provider.jwks_url) as response:
                response.raise_for_status()
                body = await http_pool.capped_body(response, MAX_JWKS)
            self._keys = [k for k in orjson.loads(body)["keys"] if k.get("use", "sig") == "sig"]
        except (
            aiohttp.ClientError,
            TimeoutError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            log.warning("ONCEWARD_USER_JWKS_URL gave no keys: %s: %s", type(error).__name__, error)
            self._tried_at = time.monotonic()
        else:
            self._fetched_at = self._tried_at = time.monotonic()


def issuer_of(credential: str) -> object:
    """Return whom a JWT says it is from, without checking that. Return None for other text."""
    try:
        return jwt.decode(credential, options={"verify_signature": False}).get("iss", "")
    except jwt.PyJWTError:
        return None


def _age(moment: float) -> float:
    return time.monotonic() - moment
