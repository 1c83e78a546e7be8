"""Who may call, what they may see, and the record of it."""
