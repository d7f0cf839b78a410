http_sources += files(
  'runs.c',
)
