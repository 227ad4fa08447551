"""Restarts workloads whose config has changed, and finishes restarts whose stamp an operator would not have."""

from trimtab_webhook.restarter.leader import Restarter

__all__ = ["Restarter"]
