"""Checks the rules by which an audit reads a framework's ops: python check_rules.py jax|tf|onnx.

For each op of many small programs, eager's result must be inside the envelope, and a wrong one
outside it. It needs python/ on PYTHONPATH, and $UNFUSE.
"""

import sys
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
from unfuse_worker.dataflow import segments
from unfuse_worker.dataflow.program import is_finite, is_float

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def session_on(target):
    return SimpleNamespace(target_name=lambda: target, crosses_devices=False)


def jax_programs():
    import jax
    import jax.numpy as jnp
    from jax import lax
    from unfuse_worker.xla.audit.jax_program import Call

    last = ("NHWC", "HWIO", "NHWC")
    x, image, kernel = normal(3, 4, 5), normal(2, 6, 7, 4), normal(3, 2, 2, 6)

    def convolve(image, kernel):
        return lax.conv_general_dilated(image, kernel, (2, 1), "SAME", None, (1, 2), last, 2)

    def pool(x, fold, start):
        return lax.reduce_window(x, start, fold, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")

    unary = "exp exp2 expm1 tanh sin cos tan arctan sinh cosh arcsinh floor ceil round sign square"
    smooth = "gelu silu softplus log_softmax standardize elu sigmoid relu6 hard_tanh log_sigmoid"
    functions = [
        *((getattr(jnp, name), x) for name in unary.split()),
        *((jax.grad(lambda x, n=name: getattr(jax.nn, n)(x).std()), x) for name in smooth.split()),
        (lambda x: [jnp.log(abs(x)), jnp.log1p(x * x), abs(x) ** 0.3, x**-3, x % 0.7], x),
        (lambda x: [x.max(1), x.min((0, 2)), x.argmax(1), x.argmin(), (x > 0).all(0)], x),
        (lambda x: [x.cumsum(1), lax.cumsum(x, 2, True), jnp.arctan2(x, x[0]), x.clip(0, 1)], x),
        (lambda x: [x[1:, ::-2], jnp.pad(x, 1), x[jnp.array([2, 0])], jnp.roll(x, 2, 1)], x),
        (lambda x: [x.at[1].set(2), jnp.stack([x, -x], 1), jnp.tile(x, 2), *jnp.split(x, 3)], x),
        (lambda x: [(x * 9).astype(int) // 2, x.astype(jnp.bfloat16) * 3, jnp.tril(x)], x),
        (lambda x: [jnp.einsum("abc,adc->bad", x, x), x[0].T @ x[1], jnp.vdot(x, x)], x),
        (jax.grad(lambda *xs: (convolve(*xs) ** 2).sum(), (0, 1)), image, kernel),
        (lambda x: [pool(x, lax.max, -np.inf), pool(x, lax.add, 0.0)], image),
    ]
    for function, *arguments in functions:
        closed = jax.make_jaxpr(function)(*arguments)
        yield Call(session_on("jax:cpu"), "", closed, (arguments, {}), {}).program()


def tf_programs():
    import keras
    import tensorflow as tf
    from keras import layers
    from unfuse_worker.xla.audit.tf_program import Call

    smooth = "gelu silu softplus softsign elu selu sigmoid tanh relu6 leaky_relu log_softmax mish"
    parts = [
        *map(layers.Activation, smooth.split()),
        layers.Conv2D(4, (3, 2), (2, 1), "same", activation="relu"),
        layers.Conv2D(4, 2, dilation_rate=2),
        layers.Conv2DTranspose(3, 3, 2, "same"),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2),
        layers.MaxPooling2D(3, 2, "same"),
        layers.AveragePooling2D(3, 2, "same"),
        layers.GlobalMaxPooling2D(),
        layers.BatchNormalization(),
        layers.GroupNormalization(2),
        layers.LayerNormalization(),
        layers.Dense(3, "softmax"),
        layers.EinsumDense("abcd,de->abec", (6, 3, 7)),
        layers.UpSampling2D(),
        layers.ZeroPadding2D(),
        layers.Cropping2D(1),
        layers.Permute((3, 1, 2)),
        layers.PReLU(keras.initializers.Constant(0.2)),
    ]
    image = tf.constant(normal(2, 6, 7, 4))
    for layer in parts:
        layer(image)

        def step(x, layer=layer):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x)
                loss = tf.reduce_mean(y * tf.cos(y))
            return y, tf.argmax(y, 1), tape.gradient(loss, [x, *layer.trainable_weights])

        concrete = tf.function(step, autograph=False).get_concrete_function(image)
        yield Call(session_on("tf:cpu"), concrete, [image, *concrete.captured_inputs]).program()


def onnx_programs():
    """From the examples of each operator that the onnx package builds."""
    from onnx.backend.test.case.node import collect_testcases
    from unfuse_worker.ort.audit.program import OnnxProgram
    from unfuse_worker.ort.sessions import Setup

    for case in collect_testcases(None):
        graph, arrays = case.model.graph, case.data_sets[0][0]
        if len(graph.node) > 1 or not OnnxProgram.semantics.knows(graph.node[0].op_type):
            continue
        case.model.ir_version = min(case.model.ir_version, 10)
        feed = {x.name: np.asarray(array) for x, array in zip(graph.input, arrays, strict=False)}
        program = OnnxProgram("onnxruntime:cpu", Setup("cpu", False), case.model, feed)
        try:
            program.add_nodes()
        except Exception:  # ONNX Runtime lacks that kernel
            continue
        program.operations[0].module = case.name
        yield program


def verdict_on(program, operation):
    name = operation.outputs[0]
    right = program.values[name]
    arrays = [program.values[x] for x in (*operation.inputs, name) if x]
    if not right.size or right.dtype.kind not in "biuf" or not all(map(is_finite, arrays)):
        return "skipped"
    far = 2 * np.abs(right).max() + 1 if is_float(right) else 1
    wrong = np.asarray(~right if right.dtype == bool else right + far, right.dtype)
    if not is_finite(wrong):
        return "skipped"
    result = segments.judge(program, [operation], program.values, {name: wrong})
    if result.from_band:
        return "no envelope"
    # The worst element decides the verdict, so eager's own must be asked for as well.
    swapped = segments.judge(program, [operation], program.values | {name: wrong}, {name: right})
    return f"{result.verdict}, {swapped.verdict}"


def main():
    warnings.simplefilter("ignore")
    counts, without = Counter(), set()
    for program in globals()[f"{sys.argv[1]}_programs"]():
        for operation in program.operations:
            if operation.outputs[0] not in program.variable:  # it may be taken as it is
                continue
            verdict = verdict_on(program, operation)
            counts[verdict] += 1
            without |= {operation.kind} if verdict == "no envelope" else set()
            if verdict not in ("miscompile, eager-fault", "skipped", "no envelope"):
                print("FAIL", operation.kind, operation.module, verdict)
                counts["failed"] += 1
    print(dict(counts), "with no envelope:", *sorted(without))
    sys.exit(counts["failed"] > 0 or counts["miscompile, eager-fault"] < 100)


main()
