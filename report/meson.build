sources += files(
  'export_cu.c',
  'export_py.c',
  'export_py_inputs.c',
  'known.c',
  'quote.c',
  'ranking.c',
  'terminal.c',
)

sources += embed.process(
  'export_cu_runner.cuh',
  'known.tsv',
)
