http_sources += files(
  'snapshots.c',
)
