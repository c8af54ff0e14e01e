"""Model names such as `openai:gpt-5.4-mini`."""

from onceward.agents.providers import provider_name

DEFAULT_CONNECTION = "Default Connection"


def split_model_name(written: str) -> tuple[str, str]:
    """Return the provider and the model's own name, which may hold further colons.

    Raises:
        ValueError: If the provider is unknown, or either part is missing.
    """
    provider, colon, name = map(str.strip, written.partition(":"))
    if written != "offline" and not (provider and colon and name):
        example = '"openai:gpt-5.4-mini"'
        raise ValueError(f'Write the model as "provider:name", such as {example}, not {written!r}.')
    return provider_name(provider), name
