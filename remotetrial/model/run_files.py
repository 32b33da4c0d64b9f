"""The names that a run keeps for itself in its folder."""

JOURNAL = "journal.sqlite"
OWN_NAMES = ("trials", "objects", "inbox", "lock", "simulated")  # besides the journal's files
