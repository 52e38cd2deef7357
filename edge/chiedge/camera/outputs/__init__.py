"""Where the results of the camera loop go."""
