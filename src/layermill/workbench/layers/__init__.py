"""What the map shows: files and results, drawn as tiles in the pixels of one frame."""
