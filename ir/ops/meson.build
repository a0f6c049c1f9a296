sources += files(
  'tables.c',
)
