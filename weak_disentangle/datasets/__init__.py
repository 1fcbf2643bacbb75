"""Images and their factors: the built-in scene, the benchmarks, and users' own files."""
