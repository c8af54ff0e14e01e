"""What an app is made of, and how that becomes a definition for the runtime."""
