"""Keepers: the processes that start, watch and end one trial's processes."""
