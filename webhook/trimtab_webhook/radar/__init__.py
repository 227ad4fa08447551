"""The loop radar: finds workloads that are written, or deleted and created, over and over."""

from trimtab_webhook.radar.reports import Radar

__all__ = ["Radar"]
