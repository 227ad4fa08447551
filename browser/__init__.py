"""`make browser`: the tests that need Chromium."""
