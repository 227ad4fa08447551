"""Site defaults: WorkloadDefaults, and the values that they fill into pod templates and pods."""
