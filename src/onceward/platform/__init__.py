"""The platform, which hosts many apps and keeps their versions, environments and keys.

Each app's own code runs in a sandbox.
"""

import sys

from onceward._base.distribution import (
    CLI_MODULES,
    SERVER_MODULES,
    are_installed,
    missing_extra_message,
)


def main() -> None:
    """Run `onceward-platform`, or say how to install its libraries if they are missing."""
    # A hosted app may have inline tools or read documents, so a platform needs those libraries.
    for_apps = "pydantic_monty", "quickjs", "bs4", "mammoth", "markdownify", "pdfplumber"
    if not are_installed(*CLI_MODULES, *SERVER_MODULES, *for_apps, "packaging", "pip"):
        sys.exit(f"Error: {missing_extra_message('The platform', 'platform')}")
    from onceward.platform import cli

    cli.main()
