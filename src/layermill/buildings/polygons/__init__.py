"""From the network's maps to squared footprints, and how footprints are read and compared."""
