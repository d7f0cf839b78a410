http_sources += files(
  'daytona.c',
  'e2b.c',
  'remote.c',
  'remote_box.c',
  'remote_session.c',
  'service.c',
)
