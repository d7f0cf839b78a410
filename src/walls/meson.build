compile_filters = executable(
  'compile_filters',
  'compile_filters.c',
  c_args: ['-D_GNU_SOURCE', '-Wno-missing-field-initializers'],
  include_directories: src,
  dependencies: dependency('libseccomp', native: true),
  native: true,
)

filters_h = custom_target(
  input: 'syscalls.txt',
  output: 'filters.h',
  command: [compile_filters, host_machine.cpu_family(), '@INPUT@'],
  capture: true,
)

walls_sources = files('landlock.c', 'walls.c')
walls = static_library(
  'walls',
  walls_sources,
  filters_h,
  include_directories: src,
  link_with: base,
  pic: true,
)
