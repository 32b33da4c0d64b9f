"""Adapters for other frameworks. Each module imports its own."""
