http_sources += files(
  'ask.c',
  'cluster.c',
  'collect.c',
  'forward.c',
  'greet.c',
  'holdings.c',
  'link.c',
  'list.c',
  'members.c',
  'place.c',
  'roll.c',
  'room.c',
)
