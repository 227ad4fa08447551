"""`trimtab scan`: what is wrong in a cluster, found by reading alone.

`run.py` reads the cluster through `reader.py`, and passes each object once to the rules, which are pure:
`drift.py`, `hand_edits.py`, `pods.py` and `loops.py`. No object is kept whole, so memory stays small.
"""
