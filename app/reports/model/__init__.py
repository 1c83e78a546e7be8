"""The documents in a model's folder: its card, README.md, and report.html for a hospital's review committee."""
