"""What can go wrong, sorted by who can put it right."""


class AgentCoreError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(AgentCoreError, ValueError):
    """The config given to a call is incomplete or wrong."""


class PluginError(AgentCoreError, TypeError):
    """A plugin class does not keep its contract."""


class SessionFormatError(AgentCoreError, ValueError):
    """A session or message is not well formed."""


class ProviderError(AgentCoreError):
    """The model did not give a whole reply.

    `status` is the HTTP status, if there was one. `retryable` says whether the same request may
    work later, and `retry_after` how many seconds the provider asked us to wait. `is_too_long`
    means that the request does not fit the model's context window.
    """

    usage: dict[str, int] | None = None
    """The tokens that the failed try used, if the provider said."""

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
        """The model did write a reply, which was unusable."""
        self.retryable = retryable
        self.retry_after = retry_after


class ProviderCrash(ProviderError):
    """A provider plugin raised an exception that is not one of ours. That is its `__cause__`."""
