"""What users pass in: arrays of any kind, options and tables of spectra."""
