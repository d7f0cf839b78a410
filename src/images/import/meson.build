http_sources += files(
  'archives.c',
  'changes.c',
  'furnish.c',
  'inbox.c',
  'layer.c',
  'root.c',
  'rootless.c',
  'sources.c',
  'worker.c',
  'workshop.c',
)
