"""Reading tables, arrays and image files, and caching the work."""
