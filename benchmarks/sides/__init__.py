"""One module per library under test, each running the same shapes with the same step bodies."""
