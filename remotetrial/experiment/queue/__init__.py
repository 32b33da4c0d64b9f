"""Detached jobs share one process, one login and one runner on each machine.

A *queue* is a run that no user sees, with a submitted trial for each job. So jobs get the order,
the reserves and the recovery that a pool has. Each job is also a run of its own, into whose folder
the queue copies all that it learns. The queue and its folder go when its last job has ended.
"""
