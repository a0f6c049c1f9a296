project('unfuse', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')

# The evaluator and the oracle are the reference, so the compiler may not contract their arithmetic.
add_project_arguments(
  '-D_GNU_SOURCE', '-DUNFUSE_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off', '-fno-math-errno',
  '-Wdouble-promotion', '-Werror=double-promotion', '-Wshadow', '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c')

libraries = [
  cc.find_library('m'),
  cc.find_library('dl'),
  dependency('threads'),
  dependency('jansson'),
  dependency('libxxhash'),
  dependency('sqlite3'),
]

# Files as NUL-terminated C strings. `sources += embed.process('worker.py')` defines
# `const char EMBEDDED_WORKER_PY[]`. For `const char *const NAME[] = {name, text, ..., NULL}`:
#   sources += custom_target(input: files(...), output: 'NAME.c',
#     command: [embed_program, '@OUTPUT@', '--table', 'NAME', '@INPUT@'])
embed_program = find_program('tools/embed')
embed = generator(embed_program, output: '@PLAINNAME@.c', arguments: ['@OUTPUT@', '@INPUT@'])

# Each folder adds its files to `sources`.
sources = []
subdir('ir')
ir_sources = sources
subdir('gen')
subdir('exec')
subdir('oracle')
subdir('reducer')
subdir('corpus')
subdir('db')
subdir('report')
subdir('fuzz')

root = include_directories('.')
core = declare_dependency(
  link_with: static_library('unfuse', sources, include_directories: root, dependencies: libraries),
  include_directories: root,
  dependencies: libraries)

# The binary is declared here so that it lands at the top of the build folder.
subdir('cli')
unfuse = executable('unfuse', cli_sources, dependencies: core, install: true)

subdir('tests')
subdir('bench')
