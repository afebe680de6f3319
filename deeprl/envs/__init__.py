"""A typed name becomes many copies of an environment. Nothing here imports torch."""
