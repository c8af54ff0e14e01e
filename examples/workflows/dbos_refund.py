"""Refund an order at most once from a DBOS step.

    python examples/workflows/dbos_refund.py return-1 A7

The program starts the workflow with this id, or resumes the one that exists, and ends when that
does. docs/workflows.md shows how to crash it and resume.
"""

import sys
import time

from dbos import DBOS, SetWorkflowID
from shop import CUSTOMER, LEDGER_URL, Outcome, is_temporary, refund, tell

from onceward import Ledger, OncewardError, SyncLedger

ledger: SyncLedger  # opened by `main`, before DBOS resumes any workflow


@DBOS.step(retries_allowed=True, max_attempts=10, should_retry=is_temporary)
def send_refund(order: str) -> Outcome:
    # Every attempt of this step has the same key, also after a restart.
    key = f"{DBOS.workflow_id}/{DBOS.step_id}"
    return Outcome.of(ledger.run("refund", {"order": order}, user_id=CUSTOMER, key=key))


@DBOS.step(retries_allowed=True, max_attempts=10, should_retry=is_temporary)
def read_when_settled(effect_id: str) -> Outcome:
    """Wait until the outcome is known. The step only reads, so a restart may repeat it."""
    while (outcome := Outcome.of(ledger.get(effect_id))).is_in_doubt:
        time.sleep(1)
    return outcome


@DBOS.step()
def notify(who: str, outcome: Outcome) -> None:
    tell(who, outcome.summary)


@DBOS.workflow()
def return_order(order: str) -> str:
    outcome = send_refund(order)
    if outcome.is_in_doubt:
        # Neither go on nor pay again. Staff look at the provider, and call `ledger.resolve`.
        notify("the customer", outcome)
        notify("staff", outcome)
        outcome = read_when_settled(outcome.effect_id)
    notify("the customer", outcome)
    return outcome.state


def main(workflow_id: str, order: str) -> None:
    global ledger
    DBOS(
        config={
            "name": "shop",
            "system_database_url": "sqlite:///dbos.db",
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    with Ledger.open_sync(LEDGER_URL, tools=[refund]) as ledger:
        DBOS.launch()
        try:
            with SetWorkflowID(workflow_id):
                print("The workflow ended:", return_order(order))
        except OncewardError as error:
            sys.exit(f"The workflow failed: {error.code}: {error.message}")
        finally:
            DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
