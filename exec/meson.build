sources += files(
)

subdir('eager')
subdir('fused')
subdir('frameworks')
