"""What every route shares: how bodies are read, and how a refusal is worded."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException

from onceward._base import numbers
from onceward._base.json_values import MAX_DEPTH, nests_too_deep
from onceward.errors import ErrorCode, OncewardError
from onceward.results import Error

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
    503: ErrorCode.SESSION_BUSY,
}


class Shape(BaseModel):
    """JSON in camelCase. A key that is not known is refused."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")


class Page(Shape, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class Refusal(Shape):
    error: Error


def json(content: object, status: int = 200, **headers: str) -> Response:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(orjson.dumps(content), status, named, "application/json")


def refusal(status: int, message: str, /, **headers: str) -> Response:
    error = Error(code=_CODES.get(status, ErrorCode.INPUT_INVALID), message=message)
    return json({"error": error.to_dict()}, status, **headers)


def refusal_of(error: OncewardError | Error, **headers: str) -> Response:
    body = Error(code=error.code, message=error.message, details=error.details).to_dict()
    return json({"error": body}, _STATUSES.get(error.code, 400), **headers)


async def worded(_: Request, error: Exception) -> Response:
    if isinstance(error, OncewardError):
        return refusal_of(error)
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, **error.headers or {})
    assert isinstance(error, RequestValidationError)
    # No value is quoted: it may be huge, or a secret.
    found = [f"{'.'.join(map(str, e['loc']))[:100]}: {e['msg']}" for e in error.errors()[:5]]
    return refusal(422, "; ".join(found))


def routes(*, is_foreign: bool = False, **options: Any) -> APIRouter:
    """A foreign protocol's body has fields that are not read, so its numbers need not be exact."""
    kind = _ForeignRoute if is_foreign else _Route
    refusals: Any = {code: {"model": Refusal, "description": "Refused"} for code in ("4XX", "5XX")}
    return APIRouter(route_class=kind, max_body_size=MAX_BODY, responses=refusals, **options)


class _Request(Request):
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
    """It words its own refusals, so that they are the same inside another site."""

    inexact: numbers.Inexact = staticmethod(numbers.refuse)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle(request: Request) -> Response:
            ours = _Request(request.scope, request.receive)
            ours.inexact = self.inexact
            try:
                return await usual(ours)
            except (OncewardError, RequestValidationError) as error:
                return await worded(request, error)

        return handle


class _ForeignRoute(_Route):
    inexact: numbers.Inexact = str
