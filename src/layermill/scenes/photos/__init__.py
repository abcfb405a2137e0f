"""Find photos, read them, and work out where and on which visit they were taken."""
