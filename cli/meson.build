cli_sources = files(
  'cli.c',
  'main.c',
  'target_options.c',
)
