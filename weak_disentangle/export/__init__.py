"""A model's encoder as ONNX."""
