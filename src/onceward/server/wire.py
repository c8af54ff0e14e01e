"""What all routes share: parameter types, JSON body parsing, and the format of error responses."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException

from onceward._base import numbers
from onceward._base.json_values import MAX_DEPTH, nests_too_deep
from onceward.errors import ErrorCode, OncewardError
from onceward.results import Error
from onceward.server.access import principals
from onceward.store.paging import CURSOR_PATTERN, MAX_PAGE

T = TypeVar("T")

MAX_BODY = 1024 * 1024
_NAME: dict[str, Any] = {"min_length": 1, "max_length": 256, "pattern": r"^[^\x00]+$"}
SESSION_PATTERN = r"^[A-Za-z0-9_-]{1,200}$"

Name = Annotated[str, Field(**_NAME)]
NameInPath = Annotated[str, Path(**_NAME)]
SessionId = Annotated[str, Path(pattern=SESSION_PATTERN)]
UserInQuery = Annotated[str | None, Query(alias="userId", **_NAME)]
UserInHeader = Annotated[str | None, Header(alias="x-user-id", **_NAME)]
IdempotencyKey = Annotated[str | None, Header(alias="idempotency-key", **_NAME)]


async def _principal(request: Request) -> principals.Principal:
    return principals.principal_of(request.scope)


Who = Annotated[principals.Principal, Depends(_principal)]

_STATUSES = {
    ErrorCode.AUTH_REJECTED: 403,
    ErrorCode.AUTH_REQUIRED: 409,
    ErrorCode.CONFIRMATION_STALE: 409,
    ErrorCode.SESSION_BUSY: 409,
    ErrorCode.SESSION_LEASE_LOST: 409,
    ErrorCode.TOOL_EXECUTION_UNCERTAIN: 409,
    ErrorCode.RATE_LIMITED: 429,
    ErrorCode.RATE_BUDGET_EXCEEDED: 429,
    ErrorCode.MODEL_OUTPUT_INVALID: 500,
    ErrorCode.SESSION_STORE_DAMAGED: 500,
    ErrorCode.SESSION_TURN_FAILED: 500,
    ErrorCode.MODEL_AGENT_FAILED: 500,
    ErrorCode.MODEL_NOT_CONFIGURED: 500,
    ErrorCode.MODEL_STEP_LIMIT: 500,
    ErrorCode.MODEL_UNAVAILABLE: 503,
    ErrorCode.SESSION_STORE_UNAVAILABLE: 503,
    ErrorCode.TOOL_CIRCUIT_OPEN: 503,
}
_CODES = {
    401: ErrorCode.AUTH_REQUIRED,
    403: ErrorCode.AUTH_REJECTED,
    429: ErrorCode.RATE_LIMITED,
    503: ErrorCode.SESSION_BUSY,
}


class Shape(BaseModel):
    """A JSON object with camelCase keys. Unknown keys are refused."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")


Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
After = Annotated[str | None, Query(pattern=CURSOR_PATTERN)]


class Page(Shape, Generic[T]):
    """One page of a list."""

    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class Refusal(Shape):
    """The body of an error response."""

    error: Error


def json(content: object, status: int = 200, **headers: str) -> Response:
    """Return a JSON response. Underscores in the names of `headers` become hyphens."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(orjson.dumps(content), status, named, "application/json")


def refusal(status: int, message: str, /, **headers: str) -> Response:
    """Return an error response, with an error code that follows from `status`."""
    error = Error(code=_CODES.get(status, ErrorCode.INPUT_INVALID), message=message)
    return json({"error": error.to_dict()}, status, **headers)


def refusal_of(error: OncewardError | Error, **headers: str) -> Response:
    """Return the response for `error`, with an HTTP status that follows from its code."""
    body = Error(code=error.code, message=error.message, details=error.details).to_dict()
    return json({"error": body}, _STATUSES.get(error.code, 400), **headers)


async def worded(_: Request, error: Exception) -> Response:
    """Turn an OncewardError, an HTTPException or a validation error into an error response."""
    if isinstance(error, OncewardError):
        return refusal_of(error)
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, **error.headers or {})
    assert isinstance(error, RequestValidationError)
    # Never quote the invalid value, which may be huge or a secret.
    found = [f"{'.'.join(map(str, e['loc']))[:100]}: {e['msg']}" for e in error.errors()[:5]]
    return refusal(422, "; ".join(found))


def routes(*, is_foreign: bool = False, **options: Any) -> APIRouter:
    """Return a router that limits body size, parses JSON strictly and formats errors.

    A body with a number that cannot be held exactly is refused, unless `is_foreign` is true. That
    option is for other parties' protocols, whose bodies have fields that are never read.
    """
    kind = _ForeignRoute if is_foreign else _Route
    refusals: Any = {code: {"model": Refusal, "description": "Refused"} for code in ("4XX", "5XX")}
    return APIRouter(route_class=kind, max_body_size=MAX_BODY, responses=refusals, **options)


class _Request(Request):
    """A request whose `json` checks the precision of numbers and the depth of nesting."""

    inexact: numbers.Inexact

    async def json(self) -> Any:
        try:
            value = numbers.loads(body := await self.body(), self.inexact)
        except numbers.InexactNumber as error:
            raise HTTPException(400, str(error)) from None
        except orjson.JSONDecodeError as error:
            raise HTTPException(400, f"The body is not JSON: {error}.") from None
        if nests_too_deep(body, value):
            raise HTTPException(400, f"The body nests more than {MAX_DEPTH} deep.")
        return value


class _Route(APIRoute):
    """A route that formats its own errors, so that they stay the same inside another app.

    It refuses a principal that it does not admit before it reads the body. A route that says
    nothing of that admits only services.
    """

    inexact: numbers.Inexact = staticmethod(numbers.refuse)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        default_handler: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        admitted = (self.openapi_extra or {}).get(principals.ADMITS, ())

        async def handle(request: Request) -> Response:
            principals.check(request.scope, admitted)
            checked = _Request(request.scope, request.receive)
            checked.inexact = self.inexact
            try:
                return await default_handler(checked)
            except (OncewardError, RequestValidationError) as error:
                return await worded(request, error)

        return handle


class _ForeignRoute(_Route):
    """A route that reads an inexact number as text and does not refuse it."""

    inexact: numbers.Inexact = str
