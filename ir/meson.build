sources += files(
  'error.c',
  'spelling.c',
)

subdir('ops')
subdir('text')
