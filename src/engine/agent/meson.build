http_sources += files(
  'agent.c',
  'chat.c',
  'prompt.c',
  'reply.c',
)
