"""What a call needs before it may run, and what follows once it has. All of it is pure."""
