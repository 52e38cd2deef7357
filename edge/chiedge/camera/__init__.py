"""The camera loop: frames from a source, through a detector, to outputs."""

import chiedge_runtime.images  # noqa: F401  (sets OpenCV's limit on image size before it loads)
