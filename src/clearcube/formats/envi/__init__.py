"""ENVI: a text header beside raw values."""
