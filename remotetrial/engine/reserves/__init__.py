"""`unattended`: each machine holds a reserve of trials, to start when it has no dispatcher.

A reserve is a shadow. The scheduler places trials as if there were none, and a trial leaves its
reserve before it starts anywhere.
"""
