"""Turns a config, or the folder of an earlier run, into a live engine."""
