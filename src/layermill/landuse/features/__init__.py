"""What is measured of objects and pixels: spectra, indices, texture and shape."""
