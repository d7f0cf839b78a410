common_sources += files(
  'files.c',
  'freeze.c',
  'image.c',
  'native.c',
  'podman.c',
  'process.c',
  'standby.c',
)

subdir('remote')
