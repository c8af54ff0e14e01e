"""The credentials that a tool sends to its backend: an API key, or the user's own token."""

from onceward.definition.variables import Env, secret
from onceward.errors import ErrorCode, OncewardError
from onceward.tools.http.operation import Auth


class Credentials:
    """One tool's credentials. Creating them raises a ValueError if the API key is not set."""

    def __init__(self, tool: str, auth: Auth, env: Env) -> None:
        self._tool = tool
        self._auth = auth
        self.needs_token = auth.type == "session"
        self.secrets = (secret(auth.env, env),) if auth.env else ()

    def admit(self, token: str | None) -> None:
        """Raise `AUTH_REQUIRED` if the tool needs the user's token and the call has none."""
        if self.needs_token and not token:
            message = f"{self._tool} needs the user's token. Give the call auth={{'token': ...}}."
            raise OncewardError(ErrorCode.AUTH_REQUIRED, message)

    def headers(self, token: str | None) -> dict[str, str]:
        """Return the headers that authenticate a request, given the user's token."""
        if self.needs_token and token:
            return {"authorization": f"Bearer {token}"}
        return {self._auth.header.lower(): key for key in self.secrets}
