"""The demo: the whole service, on a simulated ICU with a fast clock."""
