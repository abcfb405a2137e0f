"""Running tiles and whole files on threads or on a cluster."""
