"""What the platform has been told: its desired state. Secrets arrive here sealed or hashed."""
