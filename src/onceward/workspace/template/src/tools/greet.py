"""A tool with a side effect. The user must approve each call, which then runs at most once."""

from onceward import Confirm, Context, tool


# Onceward fills in `ctx`, and the model never sees that parameter.
@tool(effect="side-effect", confirm=Confirm(title="this card"))
async def greet(ctx: Context, name: str) -> str:
    """Send someone a greeting card."""
    number = 1
    if ctx.user_id:  # the store has a record for each user, and none for an anonymous visitor
        number += (await ctx.memory.get("cards")).get("sent", 0)
        await ctx.memory.update("cards", {"sent": number})
    ctx.log.info(f"Card {number} is sent")
    return f"Your card number {number} says: {ctx.env.get('GREETING', 'Hi')}, {name}!"
