"""Audits and imports JAX and TensorFlow scripts, through dataflow/."""
