"""Where an app's code runs. Each kind starts the same command, and gives a way to reach it."""
