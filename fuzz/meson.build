fuzz_sources = files(
  'messages.c',
  'stats.c',
  'inputs/draw.c',
  'inputs/ranges.c',
  'inputs/search.c',
  'job/baseline.c',
  'job/classify.c',
  'job/company.c',
  'job/compile_queue.c',
  'job/features.c',
  'job/finish.c',
  'job/job.c',
  'job/libfuzzer.c',
  'job/pending_case.c',
  'job/reduce_pending.c',
  'job/reduce_queue.c',
  'job/run_pack.c',
  'job/sources/aim.c',
  'job/sources/catalog.c',
  'job/sources/model_slices.c',
  'job/sources/screen.c',
  'job/sources/seeds.c',
  'job/sources/small_graphs.c',
  'job/sources/survey.c',
  'job/sources/yield.c',
  'job/start.c',
  'supervisor/job_reports.c',
  'supervisor/loop.c',
  'supervisor/processes.c',
  'supervisor/saved_coverage.c',
  'supervisor/status.c',
  'supervisor/store.c',
)

# libFuzzer without its main, from clang's runtime. Newer releases drop the architecture suffix.
runtime_folder = run_command('clang', '-print-runtime-dir', check: true).stdout().strip()
resource_folder = run_command('clang', '-print-resource-dir', check: true).stdout().strip()
fuzzer_folders = [runtime_folder, resource_folder / 'lib' / 'linux']
libfuzzer = cc.find_library('clang_rt.fuzzer_no_main', dirs: fuzzer_folders, required: false)
if not libfuzzer.found()
  libfuzzer = cc.find_library('clang_rt.fuzzer_no_main-' + host_machine.cpu_family(),
    dirs: fuzzer_folders)
endif

campaigns = declare_dependency(
  link_with: static_library('unfuse_fuzz', fuzz_sources, dependencies: core),
  dependencies: [core, libfuzzer, cc.find_library('stdc++')])
