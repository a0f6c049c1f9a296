"""The process behind `unfuse audit --target tf` and its import. It becomes the user's script."""

from typing import Any

from ... import script, startup


def install(session: Any) -> None:
    import tensorflow as tf

    from .tf_program import Call

    # Every way to call a traced function ends here, a saved model's and a gradient's too.
    kind = type(tf.function(lambda: None, autograph=False).get_concrete_function())
    original = kind._call_flat

    def call_flat(function: Any, inputs: list[Any], captured_inputs: list[Any]) -> Any:
        def run() -> Any:
            return original(function, inputs, captured_inputs)

        is_setup = function.graph.name == "initialize_variables"
        if is_setup or not session.is_active() or not tf.executing_eagerly():
            return run()
        return session.call(Call(session, function, [*inputs, *captured_inputs]), run)

    kind._call_flat = call_flat


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def main() -> None:
    started = script.start(lambda: startup.import_framework("tensorflow", (2, 16)))
    from ...dataflow import session

    how = "call what tf.function returns, or a Keras model's predict"
    session.main(session.Framework("tf", how, has_gpu, install), *started)
