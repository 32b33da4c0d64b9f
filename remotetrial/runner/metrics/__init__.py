"""Turns what a trial writes into reports, in bounded memory whatever it writes.

There is a reader for each source: the trial's own `calls`, its `printed` output, and the files
that it is `following`. Each gives a list of records:

| Record | Means |
|---|---|
| `{"value": number or dict}` | A report. It may have a `step`, `final` and its `source`. |
| `{"problem": text}` | A reason to doubt the result. Reading goes on. |
| `{"restart": source}` | The reports of that source so far are void. |
"""
