common_sources += files(
  'batch.c',
  'checks.c',
  'console.c',
  'doctor.c',
  'exec.c',
  'foreground.c',
  'keep.c',
  'ledger.c',
  'run.c',
  'shell.c',
  'unshared.c',
)
