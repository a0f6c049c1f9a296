sources += files(
  'export_cu.c',
  'terminal.c',
)
sources += embed.process('export_cu_runner.cuh')
