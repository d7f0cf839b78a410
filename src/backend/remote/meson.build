http_sources += files(
  'daytona.c',
  'e2b.c',
  'pair.c',
  'remote.c',
  'remote_session.c',
  'service.c',
)
