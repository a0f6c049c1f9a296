ptx_sources = files(
  'block.c',
  'collective.c',
  'decode.c',
  'floats.c',
  'integers.c',
  'launch.c',
  'lexer.c',
  'matrix.c',
  'memory.c',
  'module.c',
  'operands.c',
  'parser.c',
  'program.c',
  'races.c',
  'symbols.c',
  'taint.c',
  'vector_loops.c',
  'warp.c',
)
ptx_arguments = ['-O3']
ptx_library = static_library('ptx', ptx_sources, include_directories: root, c_args: ptx_arguments)

# The torch worker loads the emulator into Python, so the binary also carries it as a shared library.
ptx_for_python = shared_module('ptx_emulator', ptx_sources, files('../../ir/base/arena.c', '../../ir/base/error.c'),
  name_prefix: '',
  include_directories: root,
  c_args: ptx_arguments + ['-fno-semantic-interposition'],
  link_args: ['-s', '-Wl,-Bsymbolic'],
  dependencies: cc.find_library('m'),
  override_options: ['b_sanitize=none', 'b_coverage=false'])
sources += custom_target(
  input: ptx_for_python,
  output: 'ptx_emulator.so.c',
  command: [embed_program, '@OUTPUT@', '@INPUT@'])
