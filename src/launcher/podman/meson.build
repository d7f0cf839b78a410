launcher_sources += files(
  'podman.c',
  'podman_init.c',
)
