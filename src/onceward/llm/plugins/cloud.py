"""What the endpoints in Google's and Amazon's clouds share: settings and credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from onceward._base.distribution import missing_extra_message
from onceward._base.json_values import Json
from onceward.llm.errors import ConfigError


def setting(config: Json, key: str, variables: Mapping[str, tuple[str, ...]]) -> str | None:
    """A config's value, or else that of the first of its environment variables which is set."""
    given = config.get(key) or next(filter(None, map(os.environ.get, variables[key])), None)
    return str(given).strip() if given else None


def checked_region(region: str) -> str:
    """A region becomes part of a host name, so it must not be able to name another host."""
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError(f"{region!r} is not the name of a region.")
    return region


def check_may_use_machine_credentials(advice: str) -> None:
    """On a platform, the machine's own credentials are the operator's, and no app may use them."""
    from onceward._base import http_pool

    if http_pool.is_restricted():
        raise ConfigError(f"A hosted app cannot use the platform's own cloud credentials. {advice}")


@contextmanager
def needing_extra(what: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ConfigError(missing_extra_message(what, extra)) from None
