"""Settings and credential checks that the Vertex AI and Bedrock providers share."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from onceward._base.distribution import missing_extra_message
from onceward._base.json_values import Json
from onceward.llm.errors import ConfigError


def setting(config: Json, key: str, variables: Mapping[str, tuple[str, ...]]) -> str | None:
    """Return `config[key]`, or else the first of the key's environment variables that is set."""
    given = config.get(key) or next(filter(None, map(os.environ.get, variables[key])), None)
    return str(given).strip() if given else None


def checked_region(region: str) -> str:
    """Return `region` if it is well formed, or raise `ConfigError`.

    A region becomes part of a host name, so an unchecked value could redirect the request.
    """
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError(f"{region!r} is not the name of a region.")
    return region


def check_may_use_machine_credentials(advice: str) -> None:
    """Raise `ConfigError` on the platform, where the machine's credentials are the operator's."""
    from onceward._base import http_pool

    if http_pool.is_restricted():
        raise ConfigError(f"A hosted app cannot use the platform's own cloud credentials. {advice}")


@contextmanager
def needing_extra(what: str, extra: str) -> Iterator[None]:
    """Turn an ImportError in the block into a `ConfigError` that names the extra to install."""
    try:
        yield
    except ImportError:
        raise ConfigError(missing_extra_message(what, extra)) from None
