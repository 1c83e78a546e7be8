"""Keeps the census (who is in the ICU's beds now), polls each patient on it, and runs the service's timers."""
