common_sources += files(
  'launch.c',
  'network.c',
  'site.c',
)

subdir('files')
