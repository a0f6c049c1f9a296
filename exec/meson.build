sources += files(
  'native.c',
  'target.c',
)

subdir('eager')
subdir('fused')
subdir('frameworks')
