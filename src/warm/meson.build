# Python loads it, and has no sanitizer's runtime. So it has its own copy of each object.
warm = shared_module(
  'warm',
  'warm.c',
  become_c,
  base_sources,
  walls_sources,
  filters_h,
  name_prefix: '',
  include_directories: src,
  c_args: '-fno-sanitize=all',
  link_args: ['-s', '-Wl,-z,now', '-fno-sanitize=all'],
  gnu_symbol_visibility: 'hidden',
)
