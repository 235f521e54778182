"""A model's products, from its config alone: transformers builds it on the meta device, without weights."""
