"""File to file: read, denoise strip by strip, and write."""
