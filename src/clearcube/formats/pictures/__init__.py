"""PNG, JPEG and folders of one picture for each band."""
