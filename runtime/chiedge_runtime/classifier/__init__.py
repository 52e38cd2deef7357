"""Whole-image classification (Marszałek et al. 2007), and its combination with detection."""
