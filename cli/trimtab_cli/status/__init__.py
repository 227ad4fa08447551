"""`trimtab status`: `watching` reads and watches Renders, `failing` adds their pods, and `tree` draws them."""
