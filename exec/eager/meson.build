sources += files(
  'eager.c',
)
