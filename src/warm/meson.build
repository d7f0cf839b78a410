warm = shared_module(
  'warm',
  'warm.c',
  name_prefix: '',
  include_directories: src,
  link_with: [become, walls, base],
  link_args: ['-s', '-Wl,-z,now', '-Wl,--exclude-libs,ALL'],
  gnu_symbol_visibility: 'hidden',
)
