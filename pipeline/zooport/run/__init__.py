"""Planning a run, doing one model, and fanning out over all of them."""
