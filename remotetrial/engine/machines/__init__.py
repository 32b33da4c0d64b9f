"""A run's machines: their connections, their health, and which of them may take trials."""
