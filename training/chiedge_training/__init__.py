"""Labelled photos to models: data sets, mining, SVMs and the feature map."""
