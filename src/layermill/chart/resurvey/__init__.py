"""A new survey held against a chart: where it is shoaler or deeper, and its fliers."""
