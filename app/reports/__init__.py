"""One document model, rendered as HTML and Markdown, and the model, replay and quality reports written with it."""
