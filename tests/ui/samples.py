"""Text that a terminal, a spreadsheet or a page might obey."""

import re

HOSTILE = "[red]a\x1b]0;title\x07\x1b[2J\x9b1m<script>b</script>\nfake line"
TEXTS = ["=1+1", "-3", "@SUM(A1)", 'a,"b"\nc', HOSTILE]
TRAIN = """
import sys, remotetrial

x, text = remotetrial.params()["x"], remotetrial.params()["text"]
print("out", x)
remotetrial.report(x)
if "title" in text:
    sys.exit(text.replace("\\n", " "))
"""


def is_inert(text):
    return not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
