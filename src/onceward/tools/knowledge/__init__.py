"""Search over a folder of documents, as a tool."""
