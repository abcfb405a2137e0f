"""Match descriptors with labelled reference photos, and validate and calibrate the matcher."""
