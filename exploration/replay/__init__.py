"""Replays traffic through exploration and the auction. Computation only."""
