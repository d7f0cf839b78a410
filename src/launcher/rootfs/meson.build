launcher_sources += files(
  'host_root.c',
  'overlay.c',
  'places.c',
  'volumes.c',
)
