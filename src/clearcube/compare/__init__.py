"""Compare denoising methods: ours, users' baselines, the papers' rivals, and functions of your own."""

from clearcube.compare.baselines import mnf, savgol
from clearcube.compare.experiments import run, run_real
from clearcube.compare.table import Comparison, Row

__all__ = ["Comparison", "Row", "mnf", "run", "run_real", "savgol"]
