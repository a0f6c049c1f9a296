"""On PYTHONPATH, this plants faults in a torch:ptx worker, each for kernels with one op in them."""

import re
import sys

EMULATED = "unfuse_worker.pytorch.emulated"
# The op, and a change to the Triton source of its kernels.
IN_SOURCE = [
    ("sinh", r"xmask = xindex < xnumel", "xmask = xindex <= xnumel"),
    ("cosh", r"xmask = xindex < xnumel", "xmask = xindex < xnumel - 1"),
    (
        "atanh",
        r"out_ptr0 \+ \(x0\), (\w+), xmask\)",
        r"\g<0>; tl.store(out_ptr0 + x0 * 0, \1, xmask)",
    ),
    # Wrong only under the second launch configuration.
    ("acos", r"libdevice.acos\(tmp0\)", r"\g<0> + (XBLOCK == 128)"),
    (
        "asinh",
        r"libdevice.asinh\(tmp0\)",
        r'tl.inline_asm_elementwise("pmevent 1; mov.b32 $0, $1;", '
        r'"=r,r", [tmp0], tl.float32, False, 1)',
    ),
]


def plant(kernel_class):
    initialize = kernel_class.__init__

    def initialize_spoilt(kernel, runtime, name, source):
        for op, pattern, replacement in IN_SOURCE:
            if f"_{op}_" in name:
                source = re.sub(pattern, replacement, source)
        if "_erfc_" in name:
            sys.modules[f"{EMULATED}.fake_gpu"].replace(sys, "renamed_upstream", None)
        initialize(kernel, runtime, name, source)

    kernel_class.__init__ = initialize_spoilt


def wait_for_the_emulator(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] == "ptx_launch":
        plant(sys.modules[f"{EMULATED}.triton_kernels"].Kernel)


sys.addaudithook(wait_for_the_emulator)
