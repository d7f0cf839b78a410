http_sources += files(
  'mcp.c',
  'memory.c',
  'server.c',
)
