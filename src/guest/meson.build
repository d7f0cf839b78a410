become = static_library('become', 'become.c', include_directories: src, link_with: base, pic: true)

# Stripped, because it is copied into memory at every start.
guest = executable(
  'guest',
  'files.c',
  'main.c',
  'runs.c',
  'source.c',
  'tags.c',
  include_directories: src,
  link_with: [become, walls, base],
  link_args: ['-static', '-s'],
  pie: false,
  override_options: ['b_pie=false'],
)
