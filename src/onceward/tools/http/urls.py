"""Which URLs a tool may send requests to."""

import ipaddress
import re
from urllib.parse import quote, urlsplit

from onceward.tools.http.operation import PLACEHOLDER

SAFE_CHARACTERS = "/%:@!$&'()*+,;=?[]"


def is_path(url: str) -> bool:
    """Return whether a tool's `url` is only a path, which belongs under the `base_url`."""
    return "://" not in url.partition("?")[0] and not url.startswith("$ENV:")


def joined(base: str, path: str) -> str:
    """Return the URL of a path under `base`, with exactly one slash between them."""
    return f"{base.rstrip('/')}/{path.lstrip('/')}"


def split_url(url: str, allow_insecure: bool) -> tuple[str, str, str]:
    """Check a URL, and return its origin, its path with the placeholders, and its fixed query."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with https://HOST, or be a path under http.base_url")
    if "@" in parts.netloc:
        raise ValueError("it holds credentials, which belong under auth")
    if "{" in parts.netloc + parts.query or parts.fragment:
        raise ValueError("it can have placeholders only in its path, and no fragment")
    if parts.scheme == "http" and not allow_insecure and not is_loopback(parts.hostname):
        raise ValueError("it is not https. To send in the clear, set allow_insecure_http: true")
    pieces = PLACEHOLDER.split(parts.path or "/")
    if re.search("[{}]", "".join(pieces)):
        raise ValueError("it has a brace that is not part of a {placeholder}")
    path = "".join(f"{{{p}}}" if i % 2 else quote(p, SAFE_CHARACTERS) for i, p in enumerate(pieces))
    origin = f"{parts.scheme}://{parts.netloc.encode('idna').decode()}"
    return origin, path, quote(parts.query, SAFE_CHARACTERS)


def checked_url(url: str, allow_insecure: bool) -> str:
    """Return `url` if credentials may be sent to it, or else raise a ValueError."""
    try:
        split_url(url, allow_insecure)
    except ValueError as error:
        raise ValueError(f"The url cannot be used: {error}.") from None
    return url


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
