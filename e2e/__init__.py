"""Trimtab's image under a real kubelet. See docs/contributing.md."""
