"""A machine's GPUs: reading them, judging who is on them, and reserving them between runs."""
