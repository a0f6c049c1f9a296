project('unfuse', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
is_wheel = get_option('wheel')

# The evaluator and the oracle are the reference, so the compiler may not contract their arithmetic.
add_project_arguments(
  '-D_GNU_SOURCE', '-DUNFUSE_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off', '-fno-math-errno',
  # Loops that choose between floats vectorize only if no floating operation can trap. No function
  # that passes a vector is called from another file.
  '-ftree-vectorize', '-fno-trapping-math', '-Wno-psabi',
  '-Wdouble-promotion', '-Werror=double-promotion', '-Wshadow', '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c')

libraries = [
  cc.find_library('m'),
  cc.find_library('dl'),
  dependency('threads'),
  # Linked in, so that a machine to which the binary is copied need not have them.
  dependency('glib-2.0', static: true, include_type: 'system'),
  cc.find_library('csv', static: true),
  dependency('jansson', static: is_wheel),
  dependency('libxxhash', static: is_wheel),
  dependency('sqlite3', static: is_wheel),
]

# Files as NUL-terminated C strings. `sources += embed.process('worker.py')` defines
# `const char EMBEDDED_WORKER_PY[]`. For `const char *const NAME[] = {path, text, ..., NULL}`:
#   sources += custom_target(input: files(...), output: 'NAME.c',
#     command: [embed_program, '@OUTPUT@', '--table', 'NAME', '@CURRENT_SOURCE_DIR@', '@INPUT@'])
embed_program = find_program('tools/embed')
embed = generator(embed_program, output: '@PLAINNAME@.c', arguments: ['@OUTPUT@', '@INPUT@'])

root = include_directories('.')

# Each folder adds its files to `sources`.
sources = []
subdir('ir')
ir_sources = sources
subdir('gen')
subdir('exec')
subdir('python/unfuse_worker')
subdir('oracle')
subdir('reducer')
subdir('corpus')
subdir('db')
subdir('report')
subdir('analysis')

core = declare_dependency(
  link_with: static_library('unfuse_core', sources,
    include_directories: root, dependencies: libraries, link_with: ptx_library),
  include_directories: root,
  dependencies: libraries)

subdir('fuzz')

# The binary is declared here so that it lands at the top of the build folder.
subdir('cli')
binary_folder = get_option('bindir')
if is_wheel
  packages = import('python').find_installation().get_install_dir(pure: false)
  binary_folder = packages / 'unfuse' / 'bin'
endif
unfuse = executable('unfuse', cli_sources,
  dependencies: campaigns, install: true, install_dir: binary_folder)

if is_wheel
  foreach package : ['unfuse', 'unfuse_worker']
    install_subdir('python' / package, install_dir: packages, exclude_files: 'meson.build')
  endforeach
  subdir_done()
endif

custom_target('unfuse.1',
  input: 'cli/unfuse.1.in',
  output: 'unfuse.1',
  command: [find_program('tools/manual'), unfuse, '@INPUT@'],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1')
install_data('cli/completion.bash',
  rename: 'unfuse',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions')

# Laid out as here, so that the paths in the manual and the help hold.
documents = get_option('datadir') / 'doc' / 'unfuse'
install_data('README.md', 'CHANGELOG.md', install_dir: documents)
install_data(starting_graphs, install_dir: documents / 'corpus')
install_data('db/schema-1.sql', 'db/schema-2.sql', install_dir: documents / 'db')
install_data('report/known.tsv', install_dir: documents / 'report')
install_data('scripts/campaign.sbatch', install_dir: documents / 'scripts')
install_subdir('docs', install_dir: documents)
install_subdir('examples', install_dir: documents, exclude_directories: '__pycache__')

cmocka = dependency('cmocka', required: get_option('tests'))
mpfr = dependency('mpfr', required: get_option('tests'))
if cmocka.found() and mpfr.found()
  subdir('tests')
  subdir('bench')
endif
