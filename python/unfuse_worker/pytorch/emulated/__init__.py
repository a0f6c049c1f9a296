"""The compiled side of torch:ptx, which runs Triton kernels on the PTX emulator."""
