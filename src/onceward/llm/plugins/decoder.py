"""The base of the classes that read a provider's reply."""

from abc import ABC, abstractmethod

from onceward._base.json_values import Json
from onceward.llm.errors import ProviderError


class Decoder(ABC):
    """Assembles one reply in the provider's format, from a stream or from a whole document."""

    finish_reason: str | None = None
    """`stop`, `length` or `content_filter`. None until the provider says the reply is over."""
    usage: Json | None = None
    voids_calls = False
    """True if the reply ended for an unknown reason, so that none of its tool calls may run."""

    def unusable(self, reason: str, *, retryable: bool = True) -> ProviderError:
        """Return the error for a reply that the provider itself reported as invalid."""
        message = f"The model's reply is unusable: {reason}".strip()
        error = ProviderError(message, retryable=retryable, is_bad_output=True)
        error.usage = self.usage
        return error

    @abstractmethod
    def read(self, chunk: Json) -> tuple[str, str]:
        """Take one streamed event. Return the text and the reasoning that it adds."""

    @abstractmethod
    def read_whole(self, body: Json) -> None:
        """Take a reply that arrived as one JSON document."""

    @abstractmethod
    def native(self) -> list[Json]:
        """Return the reply in the provider's format, as a later request would send it."""


def usage(
    input_tokens: int | None, output_tokens: int | None, cached: int | None, written: int | None = 0
) -> Json | None:
    """Return token counts in the core format. Counts that were not reported are left out.

    `input_tokens` must include the tokens that were read from or written to the prompt cache.
    """
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_tokens": cached}
    counts["cache_write_tokens"] = written or None
    return {name: count for name, count in counts.items() if count is not None} or None
