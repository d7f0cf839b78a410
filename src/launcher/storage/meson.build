launcher_sources += files(
  'copy.c',
  'copy_entry.c',
  'disk.c',
  'folder.c',
)
