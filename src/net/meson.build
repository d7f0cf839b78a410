net_libraries = [
  cc.find_library('http_parser', has_headers: 'http_parser.h'),
  dependency('gnutls'),
  dependency('libcurl', version: '>=7.85'),
  dependency('libmicrohttpd', version: '>=0.9.75'),
  glib,
  jansson,
  threads,
]

net = static_library(
  'net',
  'body.c',
  'client.c',
  'client_events.c',
  'early.c',
  'envelope.c',
  'exchange.c',
  'fiber.c',
  'guard.c',
  'json_text.c',
  'listen.c',
  'log.c',
  'multipart.c',
  'proxy.c',
  'proxy_reply.c',
  'reply.c',
  'request.c',
  'route.c',
  'server.c',
  'stream.c',
  'tunnel.c',
  'upgrade.c',
  include_directories: src,
  dependencies: net_libraries,
  link_with: base,
)

net_dep = declare_dependency(include_directories: src, link_with: [net, base], dependencies: net_libraries)
