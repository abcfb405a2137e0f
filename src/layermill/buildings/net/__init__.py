"""The network, what it learns to predict, and its predictions over a whole scene."""
