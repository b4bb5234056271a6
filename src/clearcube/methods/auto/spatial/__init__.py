"""Spatial priors on coefficient images."""
