"""Runs the launches that tests/record_launches saved on a GPU, and compares with the emulator.

    python replay_launches.py FOLDER

Exits with 1 if a launch whose bits the ISA fixes differs, or if there is none.
"""

import collections
import ctypes
import functools
import pickle
import re
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

OPEN_BITS = re.compile(r"\.approx|div\.full|\bmma\.|\b(atom|red)\.")
# Without a rounding mode, the assembler may fuse these. With one, it does as the emulator.
FUSABLE = re.compile(r"\b(add|sub|mul)((\.ftz)?\.b?f(16|32|64)(x2)?)\b")
# The size of each float, and its bits for infinity.
INFINITIES = ((2, 0x7C00), (4, 0x7F80_0000), (8, 0x7FF0 << 48))
MAX_SHARED_BYTES = 8  # the number of that attribute of a function

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    if code := getattr(driver, name)(*arguments):
        sys.exit(f"{name} failed with {code}")


@functools.cache
def load(ptx, name):
    module, function = c_void_p(), c_void_p()
    text = FUSABLE.sub(r"\1.rn\2", re.sub(r"(?m)^\s*\.(loc|file)\s.*", "", ptx))
    call("cuModuleLoadData", byref(module), text.encode())
    call("cuModuleGetFunction", byref(function), module, name.encode())
    return function


def run(launch):
    pointers, arguments = [], list(launch["arguments"])
    for address, data in launch["before"]:
        base = c_uint64()
        call("cuMemAlloc_v2", byref(base), c_size_t(len(data) + 32))
        start = base.value + address % 16
        call("cuMemcpyHtoD_v2", c_uint64(start), data, c_size_t(len(data)))
        pointers.append((base, start))
        for i, value in enumerate(launch["arguments"]):
            if address <= value <= address + len(data):
                arguments[i] = value - address + start
    words = [c_uint64(value) for value in arguments]
    table = (c_void_p * len(words))(*map(ctypes.addressof, words))
    function = load(launch["ptx"], launch["name"])
    call("cuFuncSetAttribute", function, MAX_SHARED_BYTES, launch["sizes"][-1])
    call("cuLaunchKernel", function, *launch["sizes"], None, table, None)
    results = []
    for (base, start), (_, data) in zip(pointers, launch["before"], strict=True):
        result = ctypes.create_string_buffer(len(data))
        call("cuMemcpyDtoH_v2", result, c_uint64(start), c_size_t(len(data)))
        call("cuMemFree_v2", base)
        results.append(result.raw)
    return results


def is_nan(data, index, size, infinity):
    word = data[index - index % size :][:size]
    return int.from_bytes(word, "little") % (1 << 8 * size - 1) > infinity


def first_difference(real, emulated, marks):
    """The ISA does not fix the bits of a NaN."""
    for i in range(len(real) if real != emulated else 0):
        if real[i] == emulated[i] or marks[i]:
            continue
        if not any(is_nan(real, i, *each) and is_nan(emulated, i, *each) for each in INFINITIES):
            start = i - i % 8
            return f"byte {i}: {real[start:][:8].hex()}, emulated {emulated[start:][:8].hex()}"
    return None


def main():
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    counts = collections.Counter()
    for path in sorted(Path(sys.argv[1]).glob("*.launch")):
        launch = pickle.loads(path.read_bytes())
        if (
            0 in launch["sizes"][:3]
            or OPEN_BITS.search(launch["ptx"])
            or launch["stores_may_collide"]
        ):
            counts["left out, as the ISA leaves their bits open"] += 1
            continue
        pairs = zip(run(launch), launch["after"], strict=True)
        differences = [text for real, after in pairs if (text := first_difference(real, *after))]
        counts["differ" if differences else "give the same bits"] += 1
        if differences:
            print(path.name, launch["name"], differences[0], flush=True)
    print("launches:", "; ".join(f"{count} {kind}" for kind, count in counts.items()))
    return 1 if counts["differ"] or not counts["give the same bits"] else 0


if __name__ == "__main__":
    sys.exit(main())
