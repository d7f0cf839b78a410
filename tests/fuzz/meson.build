# For each target: the inputs of its short run, the sources under test, and what else it links with.
fuzz_targets = {
  'bodies': [20000, ['http/envelope', 'http/multipart']],
  'events': [
    5000,
    ['api/daytona/charts', 'base/io', 'engine/model/capture', 'engine/interpreter/driver', 'engine/model/cause', 'engine/model/result'],
  ],
  'gateway': [
    20000,
    [
      'base/io',
      'egress/address',
      'gateway/gateway_call',
      'gateway/packets',
      'gateway/resolver',
      'egress/policy',
    ],
  ],
  'guest': [
    10000,
    [
      'backend/files',
      'backend/freeze',
      'backend/process',
      'base/frame',
      'base/io',
      'base/job',
      'engine/box/files/entry',
      'engine/box/files/listing',
      'engine/box/files/operations',
      'engine/box/files/transfer',
      'engine/box/files/watch',
      'util/tokens',
      'engine/box/box_view',
      'engine/model/spec',
    ],
    '-Wl,--wrap=frame_open_channel_by',
  ],
  'launcher': [10000, ['base/io', 'launcher/protocol/requests']],
  'npm': [20000, ['gateway/npm_document']],
  'paths': [10000, ['base/tree', 'cli/common/beneath', 'engine/box/box_view', 'engine/model/spec', 'guest/files/glob']],
  'preview': [
    5000,
    [
      'base/frame',
      'server/preview_edit',
      'http/body',
      'http/proxy',
      'http/reply',
      'http/request',
      'http/transport',
    ],
    ['-lhttp_parser', '-lgnutls'],
  ],
  'websocket': [20000, ['http/websocket'], '-lwslay'],
}

fuzz_sources = ['fuzz.c']
foreach name, target : fuzz_targets
  fuzz_sources += name + '.c'
endforeach
# Never built: it puts the targets in compile_commands.json, for clang-tidy and editors.
static_library('fuzz_index', fuzz_sources, dependencies: http_dep, build_by_default: false)

# Meson knows one C compiler, so clang is called by hand. It is looked for only when a target is built.
clang = [
  find_program('env'),
  'clang',
  '-O1',
  '-gline-tables-only',
  '-fsanitize=fuzzer,address,undefined',
  '-fno-sanitize-recover=all',
]
clang_compile = [
  clang,
  '-D_GNU_SOURCE',
  '-I' + meson.project_source_root() / 'src',
  run_command('pkg-config', '--cflags', 'glib-2.0', check: false).stdout().split(),
  # What a target does not call is dropped, and so needs nothing more to be compiled.
  ['-ffunction-sections', '-fdata-sections', '-fsanitize-address-globals-dead-stripping'],
  ['-MMD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
]
clang_link = [clang, '-Wl,--gc-sections,-z,start-stop-gc', '-o', '@OUTPUT@', '@INPUT@', '-lglib-2.0', '-ljansson']

fuzz_common = ['base/error', 'base/reservation', 'util/text', 'util/json_text']
fuzz_objects = {}
fuzzers = []
foreach name, target : fuzz_targets
  objects = []
  foreach stem : [name, 'fuzz'] + fuzz_common + target[1]
    if stem not in fuzz_objects
      object = custom_target(
        input: (stem.contains('/') ? meson.project_source_root() / 'src' / stem : stem) + '.c',
        output: stem.underscorify() + '.o',
        depfile: stem.underscorify() + '.d',
        command: clang_compile,
      )
      fuzz_objects += {stem: object}
    endif
    objects += fuzz_objects[stem]
  endforeach
  fuzzer = custom_target('fuzz_' + name, input: objects, output: name, command: [clang_link, target.get(2, [])])
  fuzzers += fuzzer
  test(
    name,
    python,
    args: [files('run.py'), meson.current_build_dir(), name, '--runs', target[0].to_string()],
    suite: 'fuzz',
    timeout: 300,
  )
endforeach
alias_target('fuzzers', fuzzers)

# Meson puts whatever a test `depends` on into every build, which would then need clang. So a test builds them, first.
test(
  'fuzzers',
  find_program('env'),
  args: ['ninja', '-C', meson.project_build_root(), 'fuzzers'],
  priority: 1,
  is_parallel: false,
  suite: 'fuzz',
  timeout: 1800,
)
