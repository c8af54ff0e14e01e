"""What an app's own code can use while it serves a request."""
