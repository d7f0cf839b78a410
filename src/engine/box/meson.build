common_sources += files(
  'box_view.c',
  'launch.c',
  'network.c',
)

subdir('files')
