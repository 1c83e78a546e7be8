"""report.html: one self-contained page for a hospital's review committee."""
