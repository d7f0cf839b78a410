http_sources += files(
  'archives.c',
  'image_staging.c',
  'import.c',
  'layer.c',
  'root.c',
  'rootfs_prepare.c',
  'rootless.c',
  'sources.c',
  'uploaded.c',
  'worker.c',
)
