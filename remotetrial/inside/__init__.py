"""What trials import on the machines: standard library only, Python 3.7 and later."""
