"""The Python API: `Pool` and `Dispatcher`, their trials and searches, and whole runs."""
