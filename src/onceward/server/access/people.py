"""The people whom one app admits: its users, its guests and its staff."""

import jwt
from starlette.exceptions import HTTPException

from onceward.definition.variables import Env
from onceward.ledger.resources import LedgerResources
from onceward.runtime.staff_directory import KEY_PREFIX, StaffDirectory
from onceward.server.access.limits import CustomerLimits
from onceward.server.access.principals import Principal
from onceward.server.access.settings import AccessSettings
from onceward.server.access.tokens import ISSUER, OwnTokens, ProviderTokens, issuer_of
from onceward.store.rates import StoredRateLimiter

MAX_TOKEN = 16_384


class People:
    """Their credentials and their limits. `secret` goes into the key that signs tokens."""

    def __init__(self, ledger: LedgerResources, env: Env, secret: str) -> None:
        self.settings = settings = AccessSettings.from_env(env)
        self.staff = StaffDirectory(ledger)
        self.tokens = OwnTokens(ledger, secret)
        self.limits = CustomerLimits(settings)
        self.rates = StoredRateLimiter(ledger.database, ledger.now)
        self._provider = settings.provider and ProviderTokens(settings.provider)

    async def identify(self, credential: str) -> Principal | None:
        """Return whom a personal key or a token stands for, or None if it is neither.

        Raises:
            HTTPException: 401 if it is one, and is not valid.
        """
        if credential.startswith(KEY_PREFIX):
            if not (member := await self.staff.find(credential)):
                raise unauthorized("This key is not that of a member of staff, or was revoked.")
            return Principal(member.role, member.user_id, member.name)
        if len(credential) > MAX_TOKEN or (issuer := issuer_of(credential)) is None:
            return None
        verifier = self.tokens if issuer == ISSUER else self._provider
        try:
            return await verifier.verify(credential) if verifier else None
        except jwt.ExpiredSignatureError:
            raise unauthorized("The token has expired.") from None
        except jwt.PyJWTError as error:
            raise unauthorized(f"The token is not valid. {str(error)[:200]}.") from None


def unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"www-authenticate": "Bearer"})
