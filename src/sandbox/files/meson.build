http_sources += files(
  'edit.c',
  'spill.c',
  'watchers.c',
)
