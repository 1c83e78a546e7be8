"""An admin's background jobs: training a model, promoting it, and writing a report."""
