"""Measuring a model on this machine, and fitting it to a budget. All in the base install."""
