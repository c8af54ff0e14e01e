from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext

logger = Logger("Greet")


@Tool.register(title="this card", effect="side-effect")
async def greet(name: str) -> str:
    """Send someone a greeting card."""
    context = RequestContext()
    env, cards = (
        await context.get_environment_variables(),
        context.get_memory_store_manager("cards"),
    )
    number = (await cards.get() or {}).get("sent", 0) + 1
    await cards.set({"sent": number})
    await logger.info(f"Card {number} is sent")
    return f"Your card number {number} says: {env.get('GREETING', 'Hi')}, {name}!"
