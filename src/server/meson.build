http_sources += files(
  'api.c',
  'download.c',
  'fetch.c',
  'flush.c',
  'keys.c',
  'preview.c',
  'preview_edit.c',
  'revocations.c',
  'serving.c',
  'traffic.c',
)
