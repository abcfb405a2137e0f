"""What all results share: saving, batches, generic figures and the HTML page."""
