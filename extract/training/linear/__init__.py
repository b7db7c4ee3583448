"""Training of the linear models that the rules use."""
