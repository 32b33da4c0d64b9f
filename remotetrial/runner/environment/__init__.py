"""What trials run in: the copy of the code, `setup`, variables and `preload`."""
