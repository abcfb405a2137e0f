"""A model on another image: how its values differ from those learned, and how to undo that."""
