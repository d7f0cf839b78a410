cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  test('unit', find_program('sh'), args: ['-c', 'echo "the unit tests need cmocka (libcmocka-dev)"; exit 1'])
  subdir_done()
endif

foreach name : ['http_client', 'http_server', 'log', 'multipart', 'websocket']
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    'http_fixture.c',
    dependencies: [cmocka, http_dep],
    build_by_default: false,
  )
  test(name, program, timeout: 120)
endforeach

test(
  'network_policy',
  executable(
    'test_network_policy',
    'test_network_policy.c',
    dependencies: [cmocka, http_dep],
    build_by_default: false,
  ),
)

test(
  'lifecycle',
  executable(
    'test_lifecycle',
    'test_lifecycle.c',
    'fake_backend.c',
    dependencies: [cmocka, http_dep, tsan_dep],
    build_by_default: false,
  ),
  env: {'TMPDIR': '/dev/shm'}, # or most of its time goes in flushes
  timeout: 120,
)
