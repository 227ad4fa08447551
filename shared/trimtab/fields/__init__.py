"""JSON values and their fields: objects, paths, differences, digests, times, and who wrote what."""
