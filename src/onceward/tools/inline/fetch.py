"""Makes HTTP requests for inline code. A request is sent once, and no redirect is followed."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from onceward._base.json_values import Json

MAX_BYTES = 5 * 1024 * 1024


def allowed(url: str, hosts: Collection[str]) -> str:
    """Return the URL as it will be requested. Raise a ValueError if `hosts` does not allow it."""
    from yarl import URL

    parsed = URL(url)
    names = parsed.host or "", f"{parsed.host}:{parsed.port}"
    is_listed = any(fnmatchcase(name, host.lower()) for name in names for host in hosts)
    if parsed.scheme not in ("http", "https") or not is_listed:
        raise ValueError(f"{parsed.host or url[:100]} is not among the tool's allowed_hosts.")
    return str(parsed)


async def fetch(request: Json) -> Json:
    """Send a request, given as `url`, `method`, `headers` and `body`.

    Returns:
        The reply's `status`, `headers` and `text`. If no connection could be made, so that the
        request was never sent, only `unsent`, which gives the reason.

    Raises:
        ValueError: The request failed in any other way, and may have reached the server.
    """
    import aiohttp

    from onceward._base import http_pool
    from onceward.errors import ToolFault
    from onceward.tools.http.exchange import NOT_CONNECTED, SendOnce, why_not_connected

    headers = {k: v for k, v in request["headers"].items() if k not in ("host", "content-length")}
    client = await http_pool.client(fresh=True)
    try:
        async with client.request(
            request["method"],
            request["url"],
            headers=headers,
            data=request["body"] or None,
            allow_redirects=False,
            middlewares=[*client._middlewares, SendOnce()],
        ) as response:
            body = await http_pool.capped_body(response, MAX_BYTES)
            return {
                "status": response.status,
                "headers": {name.lower(): value for name, value in response.headers.items()},
                "text": body.decode(response.charset or "utf-8", errors="replace"),
            }
    except NOT_CONNECTED as error:
        return {"unsent": f"fetch failed: {why_not_connected(error)}"}
    except (aiohttp.ClientError, ToolFault, ValueError, LookupError) as error:
        raise ValueError(f"fetch failed: {error}") from None
