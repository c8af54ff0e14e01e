"""`python -m agenticai_core` is `onceward`."""

from agenticai_core.cli.runner import main

if __name__ == "__main__":
    main()
