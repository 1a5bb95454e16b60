"""Checks of the files in deploy/: the image under a real container engine, and the alerts under a real Prometheus."""
