"""Writes a small ONNX model, or a broken one: python tests/onnx_models.py KIND FILE."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

HEAD = '<ir_version: 9, opset_import: ["" : 17]> model '
TEXTS = {
    "convolutions": """(float[batch, 16, 8, 8] x) => (float[batch, 16, 1, 1] y) {
        [first] a = Conv <pads = [1, 1, 1, 1]> (x, w_16_16_3_3, b_16)
        [relu] r = Relu(a)
        [second] c = Conv (r, v_16_16_1_1)
        [norm] n = BatchNormalization(c, s_16, b_16, m_16, s_16)
        [residual] s = Add(n, r)
        [last] t = Relu(s)
        p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (t)
        y = GlobalAveragePool(p) }""",
    "encoder": """(int64[batch, length] ids) => (float[batch, length, 32] y) {
        e = Gather(table_50_32, ids)
        [skip] s = Add(e, e)
        [norm] n = LayerNormalization(s, s_32, b_32)
        k = Transpose <perm = [0, 2, 1]> (n)
        q = MatMul(n, k)
        eight = Constant <value = float {8}> ()
        d = Div(q, eight)
        p = Softmax(d)
        a = MatMul(p, n)
        g = Sigmoid(a)
        y = Mul(a, g) }""",
    "transposed": """(float[3, 3] a, float[3] v) => (float[3] y) {
        t = Transpose(a)
        [product] y = MatMul(t, v) }""",
    "clip": """(int8[3] x) => (int8[3] y) {
        r = Relu(x)
        low = Constant <value = int8 {1}> ()
        y = Clip(r, low) }""",
    "determinant": "(float[3, 3] x) => (float y) { y = Det(x) }",
    "unknown_operator": "(float[3] x) => (float[3] y) { y = Frobnicate(x) }",
}


def make(kind):
    """An undeclared name such as w_4_3 is a weight of that shape."""
    model, random = parser.parse_model(HEAD + TEXTS[kind]), np.random.default_rng(1)
    for name in sorted({x for node in model.graph.node for x in node.input if "_" in x}):
        values = random.uniform(0.5, 1.5, list(map(int, name.split("_")[1:])))
        values = values if name[0] == "s" else (values - 1) / 2
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


kind, path = sys.argv[1], Path(sys.argv[2])
model = make(kind if kind in TEXTS else "convolutions")
if kind == "unknown_opset":
    model.opset_import[0].version = 999
if kind.endswith("_data"):
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    model, data = onnx.load(path, load_external_data=False), path.with_name("weights.bin")
    if kind == "missing_data":
        data.unlink()
    if kind == "short_data":
        data.write_bytes(data.read_bytes()[:100])
    if kind == "outside_data":
        data.rename(path.parent.parent / data.name)
        for tensor in model.graph.initializer:
            for entry in tensor.external_data[:1]:
                entry.value = "../weights.bin"
text = model.SerializeToString()
path.write_bytes({"truncated": text[: len(text) // 2], "empty": b""}.get(kind, text))
np.save(path.with_name("x.npy"), np.ones((3, 16, 8, 8), np.float32))
