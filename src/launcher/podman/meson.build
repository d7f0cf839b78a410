launcher_sources += files(
  'keeper.c',
  'podman.c',
)
