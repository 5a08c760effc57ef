"""Each module measures one topic: its `run(lab, options)` yields tables."""
