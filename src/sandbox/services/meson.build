http_sources += files(
  'port.c',
  'services.c',
  'slots.c',
  'supervise.c',
)
