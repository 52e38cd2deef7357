"""Image to detections: kernels, the memory plan, the model file and ONNX scoring."""

import os

# onnxruntime reads this once, at import. Every other package imports this one first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
