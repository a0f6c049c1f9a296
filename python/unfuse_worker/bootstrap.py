"""unfuse worker: run with `python -c`, it reads its modules from stdin and runs one of them."""

import sys

if sys.path[0] == "":
    del sys.path[0]  # a torch.py or random.py in the user's folder must not be imported
if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("unfuse needs Python 3.10 or later, and this is " + sys.version.split()[0])

import importlib
import importlib.machinery
import json
import types

PACKAGE = "unfuse_worker"
SOURCES = json.loads(sys.stdin.buffer.readline())["modules"]


def file_of(name: str) -> str:
    path = name.split(".")[1:]
    package = "/".join([*path, "__init__.py"])
    return package if package in SOURCES else "/".join(path) + ".py"


class Importer:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != PACKAGE:
            return None
        is_package = file_of(name).endswith("__init__.py")
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        file = file_of(module.__name__)
        exec(compile(SOURCES[file], f"{PACKAGE}/{file}", "exec"), module.__dict__)


sys.meta_path.insert(0, Importer())
importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main()
