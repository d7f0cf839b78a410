http_sources += files(
  'port.c',
  'service.c',
  'services.c',
  'slots.c',
)
