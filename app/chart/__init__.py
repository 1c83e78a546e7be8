"""One patient's events, and the hourly grid over many."""
