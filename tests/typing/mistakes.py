"""Typical mistakes. mypy and pyright must each report every marked line, and no other."""

from datetime import timedelta

import onceward
from onceward import (
    Agent,
    App,
    Choose,
    Confirm,
    Context,
    HttpTool,
    KnowledgeTool,
    Model,
    Result,
    Runtime,
    tool,
)


class Bank:
    name = "bank"


@tool(effect="read-only")
def balance(ctx: Context[Bank], account: str) -> int:
    print(ctx.deps.nmae)  # mistake
    print(ctx.usr_id)  # mistake
    return len(account)


Agent(name=3)  # mistake
Agent(name="Teller", tols=[])  # mistake
Agent(name="Teller", tools=[3])  # mistake
Agent(name="Teller", role="BOSS")  # mistake
App(name="Bank", modle="openai:gpt-5.4-mini")  # mistake
App(name="Bank", agents=["Teller"])  # mistake
App(name="Bank").open(databse="sqlite://")  # mistake
tool(effect="side_effect")  # mistake
tool(efect="side-effect")  # mistake
tool(timeout=30)  # mistake
tool(review={"above": 500})  # mistake
Confirm(expires=300)  # mistake
Confirm(titel="this transfer")  # mistake
Choose(balance, id="id")  # mistake
Model("openai:gpt-5.4", timeout=timedelta(seconds=5), settings={"temprature": 0})  # mistake
HttpTool("pay", url="https://bank.example", code="return 1")  # mistake
KnowledgeTool("guide", confirm=True)  # mistake
print(onceward.Agnet)  # mistake


async def talk(runtime: Runtime, ctx: Context[Bank], result: Result) -> None:
    balance(ctx, account=7)  # mistake
    await runtime.session("s1", user="u1").chat("Hello")  # mistake
    await runtime.session("s1").chat("Hello", requst_id="r1")  # mistake
    print(result.confirmation.id)  # mistake
    print(result.status == "needs_confirmaton")  # mistake
    print(result.status == "needs_confirmation")
