sources += files(
  'native.c',
  'target.c',
)

subdir('eager')
subdir('ptx')
subdir('fused')
subdir('frameworks')
