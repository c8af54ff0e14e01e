"""An app's folder: finding and packaging the app, and reaching the platform that hosts it."""
