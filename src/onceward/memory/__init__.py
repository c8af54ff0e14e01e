"""Memory stores: the records that tools and prompts read and write."""
