"""Flipped bits in one node's files. A round ends only after the repair, so no two copies are ever damaged."""
