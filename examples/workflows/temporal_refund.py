"""Refund an order at most once from a Temporal activity.

    temporal server start-dev
    python examples/workflows/temporal_refund.py return-1 A7

The program is both the worker and the client. It starts the workflow with this id, or joins the one
that exists, and ends when that does. docs/workflows.md shows how to crash it and resume.
"""

import asyncio
import os
import sys
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ApplicationError,
    ApplicationErrorCategory,
    WorkflowAlreadyStartedError,
)
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from shop import CUSTOMER, LEDGER_URL, Outcome, is_temporary, refund, tell

    from onceward import Ledger, OncewardError

TASK_QUEUE = "refunds"
TIMEOUT = timedelta(seconds=10)
POLLING = RetryPolicy(maximum_interval=timedelta(minutes=1))


class Activities:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @activity.defn
    async def send_refund(self, order: str) -> Outcome:
        # Every attempt of this activity has the same key. The run id is left out, because it
        # changes when the workflow is retried or reset.
        info = activity.info()
        key = f"{info.workflow_id}/{info.activity_id}"
        try:
            effect = await self._ledger.run("refund", {"order": order}, user_id=CUSTOMER, key=key)
        except OncewardError as error:
            is_final = not is_temporary(error)
            raise ApplicationError(error.message, type=error.code, non_retryable=is_final) from None
        return Outcome.of(effect)

    @activity.defn
    async def read_when_settled(self, effect_id: str) -> Outcome:
        """Fail until the outcome is known. Temporal's retries do the polling."""
        outcome = Outcome.of(await self._ledger.get(effect_id))
        if outcome.is_in_doubt:
            raise ApplicationError(outcome.summary, category=ApplicationErrorCategory.BENIGN)
        return outcome

    @activity.defn
    async def notify(self, who: str, message: str) -> None:
        tell(who, message)


@workflow.defn
class ReturnOrder:
    @workflow.run
    async def run(self, order: str) -> str:
        outcome = await workflow.execute_activity_method(
            Activities.send_refund, order, start_to_close_timeout=TIMEOUT
        )
        if outcome.is_in_doubt:
            # Neither go on nor pay again. Staff look at the provider, and call `ledger.resolve`.
            await self._notify("the customer", outcome)
            await self._notify("staff", outcome)
            outcome = await workflow.execute_activity_method(
                Activities.read_when_settled,
                outcome.effect_id,
                start_to_close_timeout=TIMEOUT,
                retry_policy=POLLING,
            )
        await self._notify("the customer", outcome)
        return outcome.state

    async def _notify(self, who: str, outcome: Outcome) -> None:
        await workflow.execute_activity_method(
            Activities.notify, args=[who, outcome.summary], start_to_close_timeout=TIMEOUT
        )


async def return_order(workflow_id: str, order: str) -> str:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    async with Ledger.open(LEDGER_URL, tools=[refund]) as ledger:
        steps = Activities(ledger)
        activities = [steps.send_refund, steps.read_when_settled, steps.notify]
        async with Worker(
            client, task_queue=TASK_QUEUE, workflows=[ReturnOrder], activities=activities
        ):
            with suppress(WorkflowAlreadyStartedError):
                await client.start_workflow(
                    ReturnOrder.run,
                    order,
                    id=workflow_id,
                    task_queue=TASK_QUEUE,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
            return await client.get_workflow_handle_for(ReturnOrder.run, workflow_id).result()


def main(workflow_id: str, order: str) -> None:
    try:
        print("The workflow ended:", asyncio.run(return_order(workflow_id, order)))
    except WorkflowFailureError as failure:
        sys.exit(f"The workflow failed: {failure.cause.__cause__}")


if __name__ == "__main__":
    main(*sys.argv[1:])
