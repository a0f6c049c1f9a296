cli_sources = files(
  'cli.c',
  'doctor.c',
  'main.c',
  'target_options.c',
)
