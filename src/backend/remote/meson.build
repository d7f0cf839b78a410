http_sources += files(
  'daytona.c',
  'e2b.c',
  'link.c',
  'pair.c',
  'remote.c',
  'service.c',
)
