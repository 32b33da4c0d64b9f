"""All that differs between the systems on which a dispatcher runs.

Both sides offer the same names, and `posix.py` says what each means. mypy checks their callers
once as Linux and once as Windows.
"""

import sys

if sys.platform == "win32":
    from .windows.console import *
    from .windows.files import *
    from .windows.openssh import *
    from .windows.processes import *
else:
    from .posix import *
