base_sources = files('error.c', 'frame.c', 'id_map.c', 'io.c', 'job.c', 'tree.c')
base = static_library('base', base_sources, 'fork.c', 'reservation.c', include_directories: src, pic: true)
