"""A stand-in for a payment service. It knows nothing of Onceward.

It accepts a refund at once, settles it two seconds later, and then calls the shop's webhook until
that answers. A refund of more than $1,000 is declined. Webhooks are signed as the Standard Webhooks
specification describes.

    python payments.py [PORT [WEBHOOK_URL]]
"""

import asyncio
import base64
import hmac
import json
import os
import sys
import time
import uuid
from contextlib import suppress

from aiohttp import ClientError, ClientSession, web

SECRET = os.environ.get("PAYMENTS_SECRET", "only-for-this-example").encode()


def signature(message_id: str, timestamp: str, body: bytes) -> str:
    """Return the `webhook-signature` header of a message."""
    signed = hmac.digest(SECRET, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"


class Payments:
    def __init__(self, webhook_url: str) -> None:
        self.webhook_url = webhook_url
        self.refunds: dict[str, tuple[str, asyncio.Task[None]]] = {}  # by idempotency key

    async def refund(self, request: web.Request) -> web.Response:
        """Accept a refund. A request that repeats an idempotency key gets the same one again."""
        key, amount = request.headers["Idempotency-Key"], (await request.json())["amount"]
        if key not in self.refunds:
            refund_id = f"re_{uuid.uuid4().hex[:12]}"
            self.refunds[key] = refund_id, asyncio.create_task(self._settle(refund_id, amount))
        return web.json_response({"id": self.refunds[key][0]}, status=202)

    async def _settle(self, refund_id: str, amount: int) -> None:
        status = "paid" if amount <= 1000 else "declined"
        body = json.dumps({"id": refund_id, "status": status, "amount": amount}).encode()
        async with ClientSession() as http:
            for pause in (2, 2, 4, 8, 16, 32, 64, 128):
                await asyncio.sleep(pause)
                now = str(int(time.time()))
                headers = {
                    "webhook-id": refund_id,
                    "webhook-timestamp": now,
                    "webhook-signature": signature(refund_id, now, body),
                }
                with suppress(ClientError):
                    async with http.post(self.webhook_url, data=body, headers=headers) as reply:
                        if reply.ok:
                            return


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8002
    payments = Payments(sys.argv[2] if len(sys.argv) > 2 else "http://127.0.0.1:8003/payments")
    service = web.Application()
    service.router.add_post("/refunds", payments.refund)
    web.run_app(service, host="127.0.0.1", port=port)
