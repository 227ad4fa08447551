"""Trimtab beside other projects' own code, which takes Go to build. `make interop` runs the checks."""
