"""Unfinished trials, from the queue through their attempts to exactly one result each."""
