"""The `onceward` command."""

import sys

from onceward._base.distribution import CLI_MODULES, are_installed, missing_extra_message


def main() -> None:
    """Run the command, or say how to install its libraries if they are missing."""
    if not are_installed(*CLI_MODULES):
        sys.exit(f"Error: {missing_extra_message('The onceward command', 'cli')}")
    from onceward.cli import runner

    runner.main()
