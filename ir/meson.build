sources += files(
  'error.c',
)

subdir('ops')
