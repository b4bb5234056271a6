"""The steps of a run, and the threads and clusters that schedule them."""
