guest_sources += files(
  'attributes.c',
  'glob.c',
  'names.c',
  'search.c',
  'stream.c',
  'transfer.c',
  'watch.c',
  'worker.c',
)
