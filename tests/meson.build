test_libraries = [campaigns, cmocka, mpfr, cc.find_library('gmp')]

# Each is tests/unit/test_NAME.c.
unit_tests = [
  'graph',
  'known',
  'campaign',
  'versions',
  'number',
  'text',
  'tensor_files',
  'aten',
  'routes',
  'yield',
  'reducer',
  'arithmetic_ops',
  'op_table',
  'movement_ops',
  'generator',
  'small_graphs',
  'input_sets',
  'pairs',
  'envelope_maps',
  'envelope_folds',
  'envelope_vectors',
  'judge',
  'gradients',
  'explain',
  'cone',
  'db',
  'export_cu',
  'fused',
  'nvrtc',
  'gpu',
  'ptx_instructions',
  'ptx_kernels',
  'ptx_faults',
  'target',
  'xla',
]

foreach name : unit_tests
  test(name,
    executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: test_libraries),
    workdir: meson.project_source_root(),
    timeout: 300)
endforeach

# These need PyTorch, so the end-to-end tests run them.
executable('check_rows', 'check_rows.c', dependencies: core)
executable('check_worker', 'check_worker.c', dependencies: test_libraries)
executable('print_script', 'print_script.c', dependencies: core)

nvcc = find_program('nvcc', dirs: '/usr/local/cuda/bin', required: false)
toolkit = nvcc.found() ? ['-idirafter', import('fs').parent(nvcc.full_path()) / '../include'] : []
test('cuda_headers',
  executable('check_cuda_headers', 'check_cuda_headers.c', include_directories: root, c_args: toolkit))

# What these fuzz is compiled again here with libFuzzer's coverage counters.
if cc.get_id() == 'clang'
  executable('fuzz_parser', 'fuzz_parser.c', ir_sources,
    include_directories: root,
    dependencies: libraries,
    c_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
    build_by_default: false)
  executable('fuzz_ptx', 'fuzz_ptx.c', ptx_sources, '../ir/base/arena.c', '../ir/base/error.c',
    include_directories: root,
    dependencies: libraries,
    c_args: '-fsanitize=fuzzer',
    link_args: '-fsanitize=fuzzer',
    build_by_default: false)
endif

executable('store_repros', 'store_repros.c', dependencies: core)
planted = files('planted.c')
executable('planted_campaign', 'planted_campaign.c', planted, dependencies: campaigns)
