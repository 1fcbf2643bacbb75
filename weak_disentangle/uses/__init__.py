"""What is done with a trained model, or with a run's saved results."""
