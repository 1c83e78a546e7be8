"""The prediction methods: one package each, behind the interface in base.py."""
