sources += files(
  'audit.c',
  'bait.c',
  'batch.c',
  'campaign.c',
  'channel.c',
  'chooser.c',
  'compiled.c',
  'describe.c',
  'diagnose.c',
  'failure.c',
  'features.c',
  'figures.c',
  'hunt.c',
  'identity.c',
  'job.c',
  'known.c',
  'leads.c',
  'ledger.c',
  'minimize.c',
  'pieces.c',
  'probe.c',
  'processes.c',
  'pursuit.c',
  'ranges.c',
  'recheck.c',
  'search.c',
  'sift.c',
  'snapshots.c',
  'status.c',
  'store.c',
  'sweep.c',
  'taint.c',
  'trial.c',
  'trigger.c',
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
libraries += [libfuzzer, cc.find_library('stdc++')]
