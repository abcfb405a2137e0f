"""The small U-Net that reads water on a scan: its definition, and running it on a sheet."""
