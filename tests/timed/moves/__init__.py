"""What it costs to move replicas."""
