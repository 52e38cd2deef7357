"""Training the image classifier (Marszałek et al. 2007)."""
