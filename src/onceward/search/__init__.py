"""Lexical and semantic ranking of text, for knowledge tools and for tool retrieval."""
