"""Clinical concepts as data, and the site overlay."""
