"""A small real scene and its labels. CREDIT.md says whose they are."""

from pathlib import Path

IMAGE = Path(__file__).with_name("naip.tif")
LABELS = Path(__file__).with_name("labels.geojson")
CREDIT = "imagery by USDA NAIP, labels from the Chesapeake Conservancy"
