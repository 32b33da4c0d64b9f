"""`python -m remotetrial` is the `remotetrial` command."""

import sys

from .ui.cli import main

sys.exit(main())
