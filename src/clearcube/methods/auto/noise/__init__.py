"""Noise models: the weight that each value gets, and how a model learns from residuals."""
