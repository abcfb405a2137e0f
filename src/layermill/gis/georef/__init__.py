"""Where pixels and features lie on the ground."""
