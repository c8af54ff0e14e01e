"""Extracts the text of files, for attachments and for knowledge tools."""
