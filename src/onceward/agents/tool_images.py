"""Leaves tools' images out of a request to a model that does not read images."""

from collections.abc import Awaitable, Callable

from onceward._base.json_values import Json
from onceward._base.memo import any_has
from onceward.definition.specs import Model
from onceward.llm.profiles import profile_of

_NOT_SHOWN = "\n(The images of this result cannot be shown to you.)"


async def with_or_without(
    model: Model,
    messages: list[Json],
    ask: Callable[[list[Json]], Awaitable[Json]],
    refusal: type[Exception],
) -> Json:
    """Ask with tools' images if the model may read them, and again without if that is refused."""
    if not (any_has(messages, "multipart_content") and any(map(_has_images, messages))):
        return await ask(messages)
    if profile_of(model.settings()).reads_images:
        try:
            return await ask(messages)
        except refusal:
            pass  # a text-only model that no profile knows
    return await ask([_without_images(each) if _has_images(each) else each for each in messages])


def _has_images(message: Json) -> bool:
    return "multipart_content" in message and message["role"] == "tool"


def _without_images(message: Json) -> Json:
    rest = {key: value for key, value in message.items() if key != "multipart_content"}
    return rest | {"content": message["content"] + _NOT_SHOWN}
