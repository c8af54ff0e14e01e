"""The classes that a developer defines an app with."""
