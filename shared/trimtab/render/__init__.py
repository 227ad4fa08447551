"""A Render as a whole: what it lists, what is known of it, and what to do next."""
