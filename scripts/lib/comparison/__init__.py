"""The parts of compare-kafka."""
