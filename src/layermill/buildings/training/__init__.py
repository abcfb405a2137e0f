"""From labelled examples to a trained network."""
