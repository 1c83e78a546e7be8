"""The pages, drawn on the server. See docs/pages.md."""
