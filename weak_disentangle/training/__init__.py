"""Plans a job, and trains or fits its members."""
