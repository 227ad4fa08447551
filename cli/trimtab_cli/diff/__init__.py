"""`trimtab diff`. It decides nothing itself: admission gives the forms, the planner the steps, and `decide` the rest.

`comparison` and `rehearsal` put those questions to a `World`: a cluster (`in_cluster`) or files (`in_files`).
`effects` says what each decision means to a person, `followers` adds the workloads that are reached indirectly, and
`report` prints it all.
"""
