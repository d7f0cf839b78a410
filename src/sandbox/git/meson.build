http_sources += files(
  'changes.c',
  'command.c',
  'questions.c',
)
