"""The trained encoder: its input windows, its features, and inference on onnxruntime."""
