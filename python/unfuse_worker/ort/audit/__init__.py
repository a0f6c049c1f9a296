"""Audits and imports an ONNX model, through dataflow/."""
