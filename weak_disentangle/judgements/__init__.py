"""What people said of images, as they wrote it down."""
