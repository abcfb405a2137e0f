"""Finding the water mask by colour, correcting it, and reading and writing masks."""
