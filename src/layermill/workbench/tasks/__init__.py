"""The workflows that clicks steer. Each turns its saved clicks into calls of the public functions."""
