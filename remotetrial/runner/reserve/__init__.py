"""The trials that this machine starts by itself while it has no dispatcher."""
