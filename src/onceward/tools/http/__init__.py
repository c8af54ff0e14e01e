"""Tools that call an HTTP operation."""
