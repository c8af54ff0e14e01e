"""An app as a `.kar`: a ZIP of its files, with a manifest and `application.config.json`."""
