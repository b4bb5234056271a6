"""Files of named arrays: HDF5, netCDF and Zarr."""
