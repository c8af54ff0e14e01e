"""The request in hand, and the services that belong to it."""
