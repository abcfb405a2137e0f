"""What the names of classes say about a photo."""
