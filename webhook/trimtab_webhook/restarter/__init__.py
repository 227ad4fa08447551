"""Restarts workloads whose config has changed, and finishes restarts whose stamp an operator drops."""
