"""An HTTP operation as a tool."""
