"""What the reports of `trimtab scan` and `trimtab check` share: diffs, the HTML page, and accepted findings."""
