"""One app: its design-time models, the services that its tools use, and the command line."""
