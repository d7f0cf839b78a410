common_sources += files(
  'files.c',
  'freeze.c',
  'image.c',
  'kinds.c',
  'native.c',
  'podman.c',
  'prestart.c',
  'process.c',
)

subdir('remote')
