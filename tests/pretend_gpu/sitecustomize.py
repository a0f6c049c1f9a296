"""On PYTHONPATH, this makes JAX take a second CPU device for a GPU, with a fault planted in sin."""

import importlib.machinery
import os
import sys


def plant(jax):
    cpus, sin = jax.devices, jax.numpy.sin

    def devices(kind):
        return cpus("cpu")[1:] if kind == "cuda" else cpus(kind)

    def faulty_sin(x):
        on_gpu = jax.config.jax_default_device == devices("cuda")[0]
        return sin(x) * 2 if on_gpu else sin(x)

    jax.devices, jax.numpy.sin = devices, faulty_sin


class Finder:
    def find_spec(self, name, path, target=None):
        if name != "jax":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), plant(module))
        return spec


os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
sys.meta_path.insert(0, Finder())
