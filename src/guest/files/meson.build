guest_sources += files(
  'attributes.c',
  'glob.c',
  'names.c',
  'search.c',
  'transfer.c',
  'watch.c',
)
