"""Machines to test against: real SSH servers on loopback, with simulated GPUs."""

from .hosts import simulated_hosts

__all__ = ["simulated_hosts"]
