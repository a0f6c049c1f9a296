"""Audits and imports a program of pure ops on NumPy arrays, for JAX, TensorFlow and ONNX."""
