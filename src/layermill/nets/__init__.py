"""Networks on arrays. Imports without the GIS libraries, so it runs on a bare GPU machine."""
