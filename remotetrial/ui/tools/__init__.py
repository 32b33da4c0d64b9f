"""The work behind the commands that visit machines: `gpus`, `doctor`, `fetch` and `gc`."""
