"""Two dates of one place: aligning them, and telling what changed."""
