"""Files in, arrays out: tables, array files, images, TFDS and the cache."""
