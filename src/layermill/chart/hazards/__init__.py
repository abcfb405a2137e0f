"""The coast and the dangers, generalised on the safe side."""
