"""One HTTP request on behalf of inline code. It is sent once, and follows no redirect."""

from agent_core.types import Json

MAX_BYTES = 5 * 1024 * 1024


async def fetch(request: Json) -> Json:
    """From `url`, `method`, `headers` and `body` to `status`, `headers` and `text`."""
    import aiohttp

    from agent_core import pool
    from agent_runtime.errors import ToolFault
    from agent_runtime.tools.http.exchange import SendOnce, capped_body

    headers = {k: v for k, v in request["headers"].items() if k not in ("host", "content-length")}
    try:
        async with (await pool.client(fresh=True)).request(
            request["method"],
            request["url"],
            headers=headers,
            data=request["body"] or None,
            allow_redirects=False,
            middlewares=[SendOnce()],
        ) as response:
            body = await capped_body(response, MAX_BYTES)
            return {
                "status": response.status,
                "headers": {name.lower(): value for name, value in response.headers.items()},
                "text": body.decode(response.charset or "utf-8", errors="replace"),
            }
    except (aiohttp.ClientError, ToolFault, ValueError, LookupError) as error:
        raise ValueError(f"fetch failed: {error}") from None
