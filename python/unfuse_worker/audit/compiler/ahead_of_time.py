"""Audits packages of AOTInductor that the script builds and loads, against their modules."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils._pytree import tree_flatten, tree_unflatten

from ...kernels.weights import swapped, weights_of
from ...pytorch.private import replacing

# Is given the eager function or None, the compiled one, a label and the flat arguments.
Judge = Callable[[Any, Any, Callable[..., Any], list[Any]], Any]


def patches(judge: Judge) -> Iterator[contextlib.AbstractContextManager[Any]]:
    modules: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
    packages: dict[str, Any] = {}

    def note_export(original: Any) -> Any:
        def export(mod: Any, *args: Any, **kwargs: Any) -> Any:
            program = original(mod, *args, **kwargs)
            modules[program] = mod
            return program

        return export

    def note_package(original: Any) -> Any:
        def package(exported_program: Any, *args: Any, **kwargs: Any) -> Any:
            module = modules.get(exported_program)
            module = exported_program.module() if module is None else module
            path = original(exported_program, *args, **kwargs)
            # The package holds the weights as they are now.
            packages[os.path.realpath(str(path))] = (
                module,
                {k: x.detach().clone() for k, x in weights_of(module).items()},
            )
            return path

        return package

    def note_load(original: Any) -> Any:
        def load(path: Any, *args: Any, **kwargs: Any) -> Any:
            loaded = original(path, *args, **kwargs)
            modules[loaded] = packages.get(os.path.realpath(str(path)))
            return loaded

        return load

    def judge_calls(original: Any) -> Any:
        def call(loaded: Any, *args: Any, **kwargs: Any) -> Any:
            leaves, structure = tree_flatten((args, kwargs))
            source = modules.get(loaded)

            def eager(*given: Any) -> Any:
                assert source
                own, named = tree_unflatten(list(given), structure)
                with swapped(weights_of(source[0]), {k: x.clone() for k, x in source[1].items()}):
                    return source[0](*own, **named)

            return judge(
                loaded, source and eager, lambda *_: original(loaded, *args, **kwargs), leaves
            )

        return call

    yield replacing("torch.export.export", note_export)
    yield replacing("torch._inductor.aoti_compile_and_package", note_package)
    yield replacing("torch._inductor.aoti_load_package", note_load)
    yield replacing("torch.export.pt2_archive._package.AOTICompiledModel.__call__", judge_calls)
