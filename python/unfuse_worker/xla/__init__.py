"""The JAX and TensorFlow workers."""
