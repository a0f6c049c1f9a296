sources += files(
  'arguments.c',
  'channel.c',
  'framework.c',
  'pack.c',
  'python.c',
  'results.c',
  'settings.c',
  'torch.c',
  'unit.c',
  'worker.c',
)

sources += embed.process('workers/bootstrap.py')
sources += custom_target(
  input: files(
    'workers/__init__.py',
    'workers/cache.py',
    'workers/forkserver.py',
    'workers/protocol.py',
    'workers/torch_aten.py',
    'workers/torch_band.py',
    'workers/torch_compiler.py',
    'workers/torch_errors.py',
    'workers/torch_inductor.py',
    'workers/torch_kernels.py',
    'workers/torch_main.py',
    'workers/torch_setup.py',
    'workers/torch_shortcuts.py',
    'workers/torch_tensors.py',
    'workers/torch_unit.py',
  ),
  output: 'WORKER_MODULES.c',
  command: [embed_program, '@OUTPUT@', '--table', 'WORKER_MODULES', '@INPUT@'])
