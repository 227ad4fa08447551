"""Trimtab's image under a real kubelet. See docs/e2e.md."""
