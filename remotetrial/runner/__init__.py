"""The program that runs on each machine: standard library only, Python 3.8 and later.

It is streamed over SSH and imported from memory, so it imports nothing else of remotetrial and
never uses `__file__`. It has one thread, which makes forking safe.
"""
