cli_sources = files(
  'cli.c',
  'doctor.c',
  'filters.c',
  'findings.c',
  'list.c',
  'main.c',
  'merge.c',
  'ops.c',
  'show.c',
  'target_options.c',
  'triage.c',
)
