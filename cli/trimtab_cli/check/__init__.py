"""`trimtab check`: run an operator in a sandbox, and look for the ways in which operators drift.

    run.py         the whole check, from the files to the report
    schedule.py    one sample: which probe runs when, within the budget
    baseline.py    learns what the operator makes of the sample as it is
    lab.py         copies of a sample, each in a clean state
    observer.py    what the operator writes for each copy
    control.py     proof that a silent operator still answers
    probes/        one file a probe
    search.py      tries fields for `update` and `prune`, in the order of agenda.py
    confirm.py     repeats a suspicious edit before it is reported
    coverage.py    what was tried, and whether that is enough for a pass
    causes.py      groups the findings that are one bug

Only those from run.py to confirm.py talk to a cluster, and pod_labels.py.
"""
