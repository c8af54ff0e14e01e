"""The principals that can make a request, and how a route states which of them it admits."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from starlette.exceptions import HTTPException
from starlette.types import Scope

from onceward._base.json_values import Json
from onceward.runtime.staff_directory import Role

Kind = Literal["anonymous", "service", "user", "guest", Role]

CUSTOMERS: tuple[Kind, ...] = ("user", "guest")
ADMINS: tuple[Kind, ...] = ("admin",)
REVIEWERS: tuple[Kind, ...] = ("reviewer", *ADMINS)
SUPPORT: tuple[Kind, ...] = ("support", *REVIEWERS)
STAFF: tuple[Kind, ...] = ("viewer", *SUPPORT)
ANYONE: tuple[Kind, ...] = ("anonymous", *CUSTOMERS, *STAFF)

ADMITS = "x-admits"
"""The key under which the OpenAPI document lists whom each route admits."""
IN_SCOPE = "onceward.principal"


@dataclass(frozen=True, slots=True)
class Principal:
    """Who a request is from. For staff, `kind` is their role."""

    kind: Kind
    user_id: str | None = None
    """A customer's id, or the id that a member of staff has as a customer."""
    name: str | None = None
    """The name of a member of staff."""
    bindings: Json = field(default_factory=dict)
    context: Json | None = None
    """What a developer's own dependency says about a user, under `router`."""
    expires_at: float | None = None
    """When a customer's token ends, in seconds since 1970."""

    @property
    def is_customer(self) -> bool:
        return self.kind in CUSTOMERS

    def acting_as(self, claimed: str | None) -> str | None:
        """Return the name to record for an act. Only a service may say whose it is."""
        if self.name and claimed not in (None, self.name):
            raise HTTPException(403, f"This key is {self.name}'s, and cannot act in another name.")
        return self.name or claimed

    def named(self, claimed: str | None, field: str) -> str:
        """Do what `acting_as` does, for an act that needs a name, which `field` gives."""
        if not (name := self.acting_as(claimed)):
            raise HTTPException(422, f"body.{field}: Field required")
        return name

    def user(self, claimed: str | None) -> str | None:
        """Return the user whom a request is about. A customer can only mean themselves."""
        if self.is_customer and claimed not in (None, self.user_id):
            raise HTTPException(403, "A request cannot name another user.")
        return self.user_id if self.is_customer else claimed


ANONYMOUS, SERVICE = Principal("anonymous"), Principal("service")


def admits(*kinds: Kind) -> dict[str, Any]:
    """Return the options of a route that admits these principals. A service may use every route."""
    extra: Json = {ADMITS: ["service", *kinds]}
    if "anonymous" in kinds:  # OpenAPI's ways to say that no credential is read, or is needed.
        extra["security"] = [] if kinds == ANYONE else [{}, {"bearer": []}]
    return {"openapi_extra": extra}


def principal_of(scope: Scope) -> Principal:
    """Return the principal that `AuthMiddleware` found. Without that, the caller is trusted."""
    principal: Principal = scope.get(IN_SCOPE, SERVICE)
    return principal


def check(scope: Scope, admitted: Collection[str]) -> None:
    """Raise a 403 unless the request is from a service, or one of these principals."""
    if (kind := principal_of(scope).kind) != "service" and kind not in admitted:
        whom = f"staff with the role {kind}" if kind in STAFF else f"a {kind}"
        raise HTTPException(403, f"This route is not open to {whom}.")
