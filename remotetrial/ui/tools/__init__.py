"""The work behind the commands that visit machines: `doctor`, `gpus`, `shell` and others."""
