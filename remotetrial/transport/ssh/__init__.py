"""SSH, through asyncssh or through the `ssh` program, and what logging in needs."""
