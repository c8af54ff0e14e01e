"""`onceward ledger`, for actions whose tools live in another process."""

import asyncio

import pytest

from onceward import Ledger
from tests.support.apps import until
from tests.support.serving import Api, served

pytestmark = pytest.mark.heavy


async def test_staff_settle_the_actions_of_another_process(tmp_path, shop):
    store, me = f"sqlite:///{tmp_path}/actions.db", {"user_id": "u1"}
    tools = [shop.refund(), shop.refund(name="credit", review=True)]
    async with Ledger.open(store, tools=tools, app="shop") as ledger:
        shop.then.append(TimeoutError())
        lost = await ledger.run("refund", {"order": "A7"}, key="a", **me)
        held, other = [await ledger.run("credit", {"order": k}, key=k, **me) for k in "BC"]

        def staff():
            with served(tmp_path, command=["ledger", "--database", store, "--app", "shop"]) as api:
                with Api(api.url, key=None) as stranger:
                    assert stranger.get("/v1/effects").status_code == 401
                assert 'onceward_open_effects{state="unknown"} 1.0' in api.get("/metrics").text
                assert len(api.ok("GET", "/v1/effects?tool=credit")["items"]) == 2
                assert api.delete("/v1/users/u1").status_code == 409

                def post(effect, route, **body):
                    return api.post(f"/v1/effects/{effect.id}/{route}", json=body).json()["state"]

                assert post(lost, "resolve", outcome="succeeded", by="rita") == "succeeded"
                assert post(other, "cancel", by="rita", reason="A mistake.") == "cancelled"
                assert post(held, "review", reviewerId="rita", approve=True) == "scheduled"
                last = api.ok("GET", f"/v1/effects/{other.id}/audit")[-1]
                assert (last["by"], last["reason"]) == ("rita", "A mistake.")
                assert api.ok("GET", f"/v1/effects/{lost.id}")["resolved"]

        await asyncio.to_thread(staff)
        await until(lambda: shop.refunded == ["A7", "B"])
