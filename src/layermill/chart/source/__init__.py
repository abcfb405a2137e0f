"""All sources as one seabed on the sheet, and the geometry that every later stage works with."""
