"""Any image as the network sees it: its colour bands, at the model's pixel size."""
