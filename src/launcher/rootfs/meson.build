launcher_sources += files(
  'image.c',
  'overlay.c',
  'places.c',
  'volumes.c',
)
