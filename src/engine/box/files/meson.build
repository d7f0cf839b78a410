common_sources += files(
  'entry.c',
  'listing.c',
  'names.c',
  'transfer.c',
  'watch.c',
)
