"""Ranking text by words and by meaning, for knowledge tools and for choosing tools to offer."""
