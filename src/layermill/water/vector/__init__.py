"""From a mask to water bodies and a river network."""
