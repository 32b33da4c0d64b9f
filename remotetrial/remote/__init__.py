"""The dispatcher's side of the wire: starting a runner, talking to it, and moving files."""
