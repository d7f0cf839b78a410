project(
  'sandlot',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSANDLOT_VERSION="@0@"'.format(meson.project_version()),
  '-ffunction-sections',
  '-fdata-sections',
  '-fstack-protector-strong',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wvla',
  '-Wno-format-truncation',
  '-Wno-missing-field-initializers',
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro', language: 'c')

runtime_dir = meson.project_source_root() / 'runtime'
python = find_program('/usr/bin/python3', 'python3')
embed = [python, files('scripts/embed.py')]

subdir('src')
subdir('tests/tsan')

# Static, which takes a millisecond off every one-shot run: less to load, and less to copy at each fork.
# Sanitizers need a dynamic program.
static_link = []
sandlot_libraries = [glib, jansson]
if get_option('b_sanitize') == 'none'
  static_link = ['-static-pie']
  # GLib refers to the name service, which a static program cannot use and this one never needs.
  foreach call : ['getpwnam_r', 'getpwuid', 'getpwuid_r']
    static_link += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=abort'.format(call)
  endforeach
  sandlot_libraries = [
    dependency('glib-2.0', static: true, include_type: 'system'),
    dependency('jansson', static: true),
  ]
endif
sandlot = executable(
  'sandlot',
  sandlot_sources,
  link_with: common,
  link_args: static_link,
  include_directories: src,
  dependencies: [sandlot_libraries, threads, tsan_dep],
  install: true,
)
sandlot_http = executable(
  'sandlot-http',
  sandlot_http_sources,
  dependencies: [http_dep, tsan_dep],
  install: true,
)

subdir('packaging')
subdir('tests/unit')
subdir('tests/fuzz')
subdir('tests/hostile')
