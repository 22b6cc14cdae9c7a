"""Passes: each takes a graph and returns one that computes the same thing."""
