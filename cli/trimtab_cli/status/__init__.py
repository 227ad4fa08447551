"""`trimtab status`: `follow` reads and watches Renders, `failing` adds their pods, and `tree` draws them."""
