"""What a Render's identity must be allowed: `needs` works it out, `grants` writes roles, `reviews` asks a cluster."""
