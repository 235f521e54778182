"""The formats of quantised checkpoints. Nothing here knows of files or of transformers."""
