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

# Each folder adds its files to `sources`.
sources = []
subdir('ir')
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

subdir('cli')
subdir('tests')
subdir('bench')
