# A sandlot-http for test_hostile_guest.py: the same objects as the real one, with another guest embedded.
hostile_guest = custom_target(
  'hostile_guest',
  input: musl_object.process('guest.c', guest_sources, become_c, base_sources, walls_sources),
  output: 'guest',
  command: [musl, '-static', '-s', '-Wl,--gc-sections,--wrap=frame_receive', '-o', '@OUTPUT@', '@INPUT@'],
)

hostile_assets = custom_target(
  'hostile_assets',
  input: [hostile_guest, warm],
  output: 'assets.c',
  command: [embed, '@OUTPUT@', 'asset', runtime_dir, '@INPUT@'],
  depends: assets_c,
)

alias_target(
  'hostile',
  executable(
    'sandlot-http',
    hostile_assets,
    objects: sandlot_http.extract_all_objects(recursive: false),
    dependencies: [http_dep, tsan_dep],
    build_by_default: false,
  ),
)

# Never built: it puts the source in compile_commands.json, for clang-tidy and editors.
static_library('hostile_index', 'guest.c', include_directories: src, build_by_default: false)
