"""The `Runtime` class, which wires the lower layers together and offers the public calls."""
