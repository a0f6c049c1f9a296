sources += files(
  'cuda.c',
  'cuda_api.c',
  'emulated.c',
  'fold.c',
  'frames.c',
  'fused.c',
  'host.c',
  'host_compiler.c',
  'index.c',
  'passes.c',
  'plan.c',
  'render.c',
  'syntax.c',
  'value.c',
  'writer.c',
)
sources += embed.process('prelude.cuh')
