"""The pretrained networks that describe photos and class names."""
