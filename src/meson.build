# docs/architecture.md lists the folders, in the order in which they may use each other.
src = include_directories('.')

# These have only libc, and each builds its own library or program.
subdir('base')
subdir('walls')
subdir('guest')
subdir('warm')
subdir('launcher')

# Every other folder adds its files to one of two lists.
common_sources = []  # in both programs
http_sources = []  # in sandlot-http alone
subdir('util')
subdir('http')
subdir('egress')
subdir('gateway')
subdir('backend')
subdir('images')
subdir('engine')
subdir('sandbox')
subdir('server')
subdir('cluster')
subdir('api')
subdir('cli')

glib = dependency('glib-2.0', version: '>=2.74', include_type: 'system')
jansson = dependency('jansson')
threads = dependency('threads')

common = static_library(
  'common',
  common_sources,
  include_directories: src,
  link_with: [launcher, walls, base],
  # Only their headers: a library passes on all that it links with, and `sandlot` can take no shared object.
  dependencies: [
    glib.partial_dependency(compile_args: true, includes: true),
    jansson.partial_dependency(compile_args: true, includes: true),
  ],
)

http_libraries = [
  cc.find_library('http_parser', has_headers: 'http_parser.h'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
  dependency('gnutls'),
  dependency('libarchive'),
  dependency('libcurl', version: '>=7.85'),
  dependency('libmicrohttpd', version: '>=0.9.75'),
  dependency('sqlite3', version: '>=3.35'),
  dependency('zlib'),
  glib,
  jansson,
  threads,
]
http = static_library('http', http_sources, include_directories: src, link_with: common, dependencies: http_libraries)
# All of sandlot-http but its main function.
http_dep = declare_dependency(include_directories: src, link_with: [http, common], dependencies: http_libraries)
