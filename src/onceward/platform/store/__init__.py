"""The platform's desired state in SQL. Callers encrypt or hash secrets before they are stored."""
