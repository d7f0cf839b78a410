common_sources += files(
  'capture.c',
  'cause.c',
  'language.c',
  'packages.c',
  'request.c',
  'result.c',
  'spec.c',
  'volume_mounts.c',
)
