speed = files('bench.c', 'speed.c')
executable('measure', 'measure.c', 'guidance.c', 'planted_cases.c', 'projection.c', 'yield.c',
  speed, planted, dependencies: campaigns)
executable('throughput', 'throughput.c', speed, dependencies: campaigns)
executable('sightings', 'sightings.c', 'bench.c', dependencies: campaigns)
executable('replay', 'replay.c', 'bench.c', dependencies: campaigns)
