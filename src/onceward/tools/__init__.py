"""Each kind of tool, and how it becomes the one tool shape."""
