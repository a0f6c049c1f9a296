sources += files(
  'native.c',
  'open.c',
  'target.c',
)

subdir('eager')
subdir('ptx')
subdir('fused')
subdir('frameworks')
