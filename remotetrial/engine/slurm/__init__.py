"""Slurm as a source of machines: each node of each job that it grants is a host of the run."""
