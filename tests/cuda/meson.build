gpu_test = executable('test_gpu', '../unit/test_gpu.c', dependencies: test_libraries)
test('gpu', gpu_test, timeout: 300)

# The same tests again, with these found in place of NVIDIA's libraries.
emulated = [
  shared_library('cuda', 'emulated_driver.c', embed.process('emulated_threads.cuh'),
    soversion: '1',
    include_directories: root,
    c_args: '-Wno-unused-parameter',
    dependencies: cc.find_library('dl')),
  shared_library('nvrtc', 'emulated_nvrtc.c',
    soversion: '13',
    include_directories: root,
    c_args: '-Wno-unused-parameter'),
]
test('gpu_emulated', gpu_test,
  depends: emulated,
  env: {'LD_LIBRARY_PATH': meson.current_build_dir(), 'UNFUSE_REQUIRE_GPU': '1'},
  timeout: 300)

nvcc = find_program('nvcc', dirs: '/usr/local/cuda/bin', required: false)
toolkit = nvcc.found() ? ['-idirafter', import('fs').parent(nvcc.full_path()) / '../include'] : []
test('cuda_headers',
  executable('check_headers', 'check_headers.c', include_directories: root, c_args: toolkit))
