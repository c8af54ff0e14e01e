"""The shop's webhook, which tells the ledger how each refund ended.

It shares the assistant's database, and needs none of its tools. The assistant's worker then goes on
with the rest of the return.

    python webhook.py [PORT]
"""

import hmac
import json
import sys
import time
from collections.abc import AsyncIterator

from aiohttp import web
from payments import signature

from onceward import Ledger

LEDGER = web.AppKey("ledger", Ledger)
MAX_AGE = 300
"""The seconds for which a signature is good, so that an old message cannot be replayed."""


async def refund_settled(request: web.Request) -> web.Response:
    """Record a refund's outcome. After any error the service calls again, and that is safe."""
    body, headers = await request.read(), request.headers
    sent_at = headers.get("webhook-timestamp", "")
    expected = signature(headers.get("webhook-id", ""), sent_at, body)
    is_signed = hmac.compare_digest(
        expected.encode(), headers.get("webhook-signature", "").encode()
    )
    if not is_signed or abs(time.time() - int(sent_at)) > MAX_AGE:
        raise web.HTTPUnauthorized(text="The signature is wrong or too old.")
    refund, ledger = json.loads(body), request.app[LEDGER]
    if refund["status"] == "paid":
        await ledger.complete("send_refund", refund["id"], "succeeded", refund)
    elif refund["status"] == "declined":
        await ledger.complete("send_refund", refund["id"], "failed", reason="The bank declined it.")
    return web.Response(status=204)


async def open_ledger(server: web.Application) -> AsyncIterator[None]:
    async with Ledger.open(app="Corner Shop", worker=False) as server[LEDGER]:
        yield


if __name__ == "__main__":
    server = web.Application()
    server.cleanup_ctx.append(open_ledger)
    server.router.add_post("/payments", refund_settled)
    web.run_app(server, host="127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 8003)
