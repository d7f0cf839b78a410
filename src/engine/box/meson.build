common_sources += files(
  'box_view.c',
  'egress.c',
  'launch.c',
  'network.c',
  'network_hints.c',
)

subdir('files')
