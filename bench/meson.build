executable('throughput', 'throughput.c', dependencies: core)
