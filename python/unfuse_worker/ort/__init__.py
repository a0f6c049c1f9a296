"""ONNX Runtime: its worker, and the audit of a model."""
