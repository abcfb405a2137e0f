"""Rules that reclassify objects by their class, features and neighbours."""
