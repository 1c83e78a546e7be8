"""One module a method, behind the interface in base.py."""
