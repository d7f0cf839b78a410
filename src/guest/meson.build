guest_sources = files(
  'bridge.c',
  'container.c',
  'event_source.c',
  'freeze.c',
  'main.c',
  'process_list.c',
  'runs.c',
  'tags.c',
)
# The warm library compiles become.c too.
become_c = files('become.c')

subdir('files')

# Meson knows one C compiler for each machine, so musl's is called by hand. It lacks the kernel's headers.
musl = find_program('musl-gcc')
headers = meson.get_external_property('sys_root', '') + '/usr/include'
musl_flags = [
  '-std=gnu17',
  '-Os',
  '-Wall',
  '-Wextra',
  '-Wno-format-truncation',
  '-Wno-missing-field-initializers',
  '-D_GNU_SOURCE',
  '-ffunction-sections',
  '-fdata-sections',
  '-fstack-protector-strong',
  '-I' + meson.project_source_root() / 'src',
  '-I' + meson.project_build_root() / 'src',
  '-include' + meson.current_source_dir() / 'musl.h',
  '-idirafter' + headers,
  '-idirafter@0@/@1@-linux-gnu'.format(headers, host_machine.cpu_family()),
]
musl_object = generator(
  musl,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  depends: filters_h,
  arguments: [musl_flags, get_option('werror') ? '-Werror' : [], '-MMD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

guest = custom_target(
  input: musl_object.process(guest_sources, become_c, base_sources, walls_sources),
  output: 'guest',
  command: [musl, '-static', '-s', '-Wl,--gc-sections', '-o', '@OUTPUT@', '@INPUT@'],
)

# Never built: it puts the guest's sources in compile_commands.json, for clang-tidy and editors.
static_library('guest_index', guest_sources, include_directories: src, build_by_default: false)
