"""Pure tensor functions, named after their mathematics."""
