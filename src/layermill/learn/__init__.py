"""Labels, splits, scores and the model file. Nothing here needs torch."""
