http_sources += files(
  'ask.c',
  'cluster.c',
  'collect.c',
  'forward.c',
  'greet.c',
  'holdings.c',
  'list.c',
  'members.c',
  'name_digests.c',
  'peer_connection.c',
  'place.c',
  'room.c',
)
