"""Turn each photo into a vector of numbers: GIST, or DINOv2 features and colour."""
