"""Steps and the builder. They yield a `Plan`, which is plain data."""
