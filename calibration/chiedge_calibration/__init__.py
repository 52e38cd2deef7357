"""Scores to decisions: average precision, probabilities and thresholds."""
