common_sources += files(
  'batch.c',
  'batch_printer.c',
  'console.c',
  'doctor.c',
  'doctor_checks.c',
  'exec.c',
  'foreground.c',
  'missing_file.c',
  'output_saver.c',
  'run.c',
  'shell.c',
)
