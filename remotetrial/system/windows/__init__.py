"""Windows. `../posix.py` says what each name means; the comments here say only what differs."""
