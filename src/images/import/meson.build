http_sources += files(
  'archives.c',
  'changes.c',
  'image_staging.c',
  'inbox.c',
  'layer.c',
  'root.c',
  'rootfs_prepare.c',
  'rootless.c',
  'sources.c',
  'worker.c',
)
