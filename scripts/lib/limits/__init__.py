"""The checks of scripts/check-limits."""
