"""`trimtab diff`. It decides nothing itself: admission gives the forms, and the controller's executor the rest.

`comparison` asks a `World` for both: a cluster (`in_cluster`) or files (`in_files`). `children` and `plain` run the
executor by dry run, `effects` says what each decision means to a person, `followers` and `defaults` add the
workloads that config and site defaults reach, and `report` prints it all.
"""
