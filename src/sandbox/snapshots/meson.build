http_sources += files(
  'checkpoints.c',
  'snapshots.c',
)
