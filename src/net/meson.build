net_libraries = [
  cc.find_library('http_parser', has_headers: 'http_parser.h'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
  dependency('gnutls'),
  dependency('libcurl', version: '>=7.85'),
  dependency('libmicrohttpd', version: '>=0.9.75'),
  dependency('zlib'),
  glib,
  jansson,
  threads,
]

# Apart from the rest, since the static program parses JSON too.
json_text = static_library(
  'json_text',
  'json_text.c',
  include_directories: src,
  dependencies: library_headers,
  link_with: base,
)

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
  'gunzip.c',
  'listen.c',
  'log.c',
  'multipart.c',
  'proxy.c',
  'proxy_reply.c',
  'reply.c',
  'request.c',
  'round_trip.c',
  'route.c',
  'server.c',
  'stream.c',
  'transport.c',
  'tunnel.c',
  'upgrade.c',
  'websocket.c',
  'websocket_handshake.c',
  include_directories: src,
  dependencies: net_libraries,
  link_with: [json_text, base],
)

net_dep = declare_dependency(include_directories: src, link_with: [net, json_text, base], dependencies: net_libraries)
