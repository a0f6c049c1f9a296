"""On PYTHONPATH, this makes a torch:ptx worker save some launches of each kernel in $LAUNCHES, with
what the emulator computed. tests/replay_launches.py runs them on a GPU."""

import ctypes
import os
import pickle
import sys
import uuid

# The first is on a graph's example, and the others on drawn inputs.
SAVED_LAUNCHES = (1, 9, 40)
MOST_BYTES = 1 << 16


def read(address, size):
    return ctypes.string_at(address, size) if address else bytes(size)


def record(kernel_class):
    initialize, launch = kernel_class.__init__, kernel_class.launch

    def initialize_and_note(kernel, emulator, name, ptx, source):
        kernel.name, kernel.ptx, kernel.launches = name, ptx, 0
        initialize(kernel, emulator, name, ptx, source)

    def launch_and_save(kernel, shape, arguments, buffers):
        kernel.launches += 1
        if kernel.launches not in SAVED_LAUNCHES or sum(b.size for b in buffers) > MOST_BYTES:
            return launch(kernel, shape, arguments, buffers)
        before = [(b.address, read(b.data, b.size)) for b in buffers]
        launch(kernel, shape, arguments, buffers)
        saved = {
            "name": kernel.name,
            "ptx": kernel.ptx.partition("\t.section")[0],
            "sizes": (*shape.grid, *shape.block, shape.shared_bytes),
            "stores_may_collide": shape.stores_may_collide,
            "arguments": [*arguments] + [0] * (kernel.parameter_count - len(arguments)),
            "before": before,
            "after": [(read(b.data, b.size), read(b.marks, b.size)) for b in buffers],
        }
        path = os.path.join(os.environ["LAUNCHES"], uuid.uuid4().hex)
        with open(path, "wb") as file:
            pickle.dump(saved, file)
        os.rename(path, path + ".launch")  # the campaign may end at any moment

    kernel_class.__init__, kernel_class.launch = initialize_and_note, launch_and_save


def wait_for_the_emulator(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] == "ptx_launch":
        record(sys.modules["unfuse_worker.pytorch.emulated.ptx_emulator"].Kernel)


sys.addaudithook(wait_for_the_emulator)
