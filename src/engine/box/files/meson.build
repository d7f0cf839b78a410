common_sources += files(
  'entry.c',
  'listing.c',
  'operations.c',
  'transfer.c',
  'watch.c',
)
