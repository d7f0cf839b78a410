backend = static_library(
  'backend',
  'files.c',
  'freeze.c',
  'image.c',
  'native.c',
  'podman.c',
  'process.c',
  'standby.c',
  include_directories: src,
  link_with: [launcher, walls, base],
  dependencies: library_headers,
)

subdir('remote')
