"""One module per workflow. Workers import those listed in `example_project.app`."""
