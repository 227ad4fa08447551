"""`trimtab check`: run an operator in a sandbox, and look for the five ways in which operators drift.

    run.py         the whole check, from the files to the report
    lab.py         copies of a sample, each in a clean state
    observer.py    what the operator writes, and when it has gone quiet
    probes/        one file a probe
    search.py      tries fields, for `update` and `prune`
    agenda.py      which fields to try next

`agenda`, `files`, `values`, `edits`, `snapshot`, `findings` and `report` need no cluster.
"""
