"""From labels and features to a class for each object, and how well that validates."""
