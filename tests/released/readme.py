import asyncio

from agenticai_core.designtime.models import Agent, App, LlmModel, Tool


@Tool.register(effect="side-effect")
def transfer(to: str, amount: float) -> str:
    """Send money to a payee."""
    return f"Sent {amount} to {to}."


model = LlmModel(provider="Open AI", model="gpt-5.4-mini")
app = App(name="Bank", agents=[Agent(name="Teller", llm_model=model, tools=[transfer])])


async def main():
    async with await app.runtime() as runtime:
        me = {"session_id": "s1", "user_id": "u1"}
        result = await runtime.chat(message="Pay my landlord 900", **me)
        if result.status == "needs_confirmation":  # show result.confirmation.preview, and then:
            result = await runtime.confirm(confirmation_id=result.confirmation.id, **me)
        print(result.error.message if result.error else result.message or result.data)


asyncio.run(main())
