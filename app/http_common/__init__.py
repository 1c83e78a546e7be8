"""What REST and the pages share, so that neither imports the other."""
