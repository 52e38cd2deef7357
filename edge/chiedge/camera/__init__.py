"""The camera loop: frames from a source, through a detector, to outputs."""
