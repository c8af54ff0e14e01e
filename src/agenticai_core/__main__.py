"""Makes `python -m agenticai_core` run the `onceward` command."""

from onceward.cli.runner import main

if __name__ == "__main__":
    main()
