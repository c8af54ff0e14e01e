"""The errors of a model request, grouped by who can fix them."""


class AgentCoreError(Exception):
    """The base class of the errors that `AgentCore` and the shipped plugins define."""


class ConfigError(AgentCoreError, ValueError):
    """The config passed to a call is incomplete or invalid, or its provider is not registered."""


class PluginError(AgentCoreError, TypeError):
    """A plugin cannot be loaded, lacks a required hook, or returns something malformed."""


class SessionFormatError(AgentCoreError, ValueError):
    """A session or message is not well formed, or cannot be exported or imported."""


class ProviderError(AgentCoreError):
    """The request to the model did not produce a complete, usable reply.

    A provider plugin can raise this error with `retryable=True` to have the request retried. Each
    argument is available as an attribute of the same name.

    Args:
        message: What went wrong.
        status: The HTTP status, if there was one.
        retryable: Whether the same request may succeed later.
        retry_after: How many seconds the provider asked the client to wait, if it said.
        was_sent: False if the request certainly never reached the provider, and so cost nothing.
        is_too_long: Whether the request does not fit the model's context window.
        is_bad_output: Whether the model did write a reply, but the reply was unusable.
    """

    usage: dict[str, int] | None = None
    """The token counts of the failed attempt, if the provider reported them."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        was_sent: bool = True,
        is_too_long: bool = False,
        is_bad_output: bool = False,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.was_sent = was_sent
        self.is_too_long = is_too_long
        self.is_bad_output = is_bad_output
        self.retryable = retryable
        self.retry_after = retry_after


class ProviderCrash(ProviderError):
    """A plugin raised an unexpected exception during a model call. See `__cause__` for it."""
