launcher_sources += files(
  'host_root.c',
  'mounts.c',
  'overlay.c',
  'volumes.c',
)
