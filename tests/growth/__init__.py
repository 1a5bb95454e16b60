"""One node grows into a cluster and is retired, under load."""
