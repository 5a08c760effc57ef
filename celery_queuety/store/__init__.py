"""The stores behind `engine.storage.Store`."""
