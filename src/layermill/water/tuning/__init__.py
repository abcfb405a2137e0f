"""Fine-tuning the U-Net on the corrected tiles of a series."""
