"""Knowledge tools, which search a set of documents."""
