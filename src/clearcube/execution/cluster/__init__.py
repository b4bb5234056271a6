"""Denoising with Dask: one graph of tasks, behind a lazy array or a job on a cluster."""
