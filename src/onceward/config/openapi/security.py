"""Turns an operation's security requirements into a tool's `auth`."""

import re
from collections.abc import Collection
from urllib.parse import urljoin

from pydantic import ValidationError

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.config.openapi.references import References, Unsupported
from onceward.errors import config_error
from onceward.tools.http.auth import Auth

_KEY_PLACES = ("header", "query", "cookie")
_HOLDS = {"api-key": "the API key", "bearer": "the token", "basic": "user:password"}


class Security:
    """Chooses among alternatives once, at import.

    A tool never falls back from one credential to another when it runs, because the app's own key
    may reach more than the token of a user who has none.
    """

    def __init__(
        self, api: Json, references: References, preferred: Collection[str], as_app: bool
    ) -> None:
        """Prefer the schemes in `preferred`. With `as_app`, send the app's tokens, not a user's."""
        components = references.follow(api.get("components"))
        self._schemes = references.follow(components.get("securitySchemes"))
        self._usual = api.get("security")
        self._follow = references.follow
        self._preferred, self._as_app = {*preferred}, as_app
        for name in self._preferred - self._schemes.keys():
            raise config_error([unknown_name("security scheme", name, self._schemes)])

    def auth(self, operation: Json, base_url: str) -> tuple[Auth, list[str]]:
        """Return the first requirement that a tool can meet, and notes for the developer."""
        listed = operation.get("security", self._usual) or []
        alternatives = sorted(filter(None, listed), key=self._preferred.isdisjoint)
        is_optional, reasons = {} in listed, []
        for wanted in alternatives:
            try:
                auth = self._all_of(wanted, base_url, is_optional)
            except Unsupported as reason:
                reasons.append(str(reason))
                continue
            notes = [note for each in auth.all for note in _what_to_set(each)]
            if not self._preferred and (others := {n for a in alternatives for n in a} - {*wanted}):
                choice = f"{' with '.join(wanted)} is sent, and not {' or '.join(sorted(others))}"
                notes.append(f"Where there is a choice, {choice}. --security chooses.")
            return auth, notes
        if reasons and not is_optional:
            raise Unsupported(f"it needs {', or '.join(dict.fromkeys(reasons))}")
        return Auth(), [f"Left out: the optional {reason}." for reason in reasons]

    def _all_of(self, wanted: Json, base_url: str, is_optional: bool) -> Auth:
        parts = [self._one(name, scopes or (), base_url) for name, scopes in wanted.items()]
        parts = [
            each | {"optional": is_optional}
            for at, each in enumerate(parts)
            if each not in parts[:at]
        ]
        try:
            return Auth.model_validate(parts[0] | {"also": parts[1:]})
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise Unsupported(f"{' with '.join(wanted)}, but {reason}") from None

    def _one(self, name: str, scopes: Collection[str], base_url: str) -> Json:
        scheme = self._follow(self._schemes.get(name))
        kind = str(scheme.get("type", "")).lower()
        kind = str(scheme.get("scheme")).lower() if kind == "http" else kind
        variable = re.sub(r"[^A-Z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
        variable = f"API_{variable}" if variable[:1].isdigit() else variable
        flows = {key: each for key, each in scheme.get("flows", {}).items() if key[:2] != "x-"}
        if (own := flows.get("clientCredentials")) and (self._as_app or len(flows) == 1):
            url = own["tokenUrl"]
            return {
                "type": "client-credentials",
                "token_url": url if "://" in url else _relative_to(base_url, url),
                "client_id_env": f"{variable}_CLIENT_ID",
                "env": f"{variable}_CLIENT_SECRET",
                "scopes": list(scopes),
            }
        if kind in ("bearer", "oauth2", "openidconnect"):
            return {"type": "bearer", "env": variable} if self._as_app else {"type": "session"}
        if kind == "basic":
            return {"type": "basic", "env": variable}
        if kind == "apikey" and scheme.get("in") in _KEY_PLACES:
            return {"type": "api-key", "env": variable, scheme["in"]: scheme["name"]}
        lack = f"is of the kind {kind}, which no tool sends" if scheme else "is not defined"
        raise Unsupported(f"{name}, which {lack}")


def _relative_to(base_url: str, url: str) -> str:
    if base_url.startswith("$ENV:"):
        return f"{base_url.rstrip('/')}/{url.lstrip('/')}"
    return urljoin(f"{base_url}/", url)


def _what_to_set(auth: Auth) -> list[str]:
    when = " It is optional." if auth.optional else ""
    if auth.client_id_env:
        return [
            f"Set {auth.client_id_env} and {auth.env} to the OAuth client's id and secret.{when}"
        ]
    return [f"Set {auth.env} to {_HOLDS[auth.type]}.{when}"] if auth.env else []
