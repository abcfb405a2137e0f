"""Sources of every form become `Features`: metres, positive down, on one vertical datum."""
