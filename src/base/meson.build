base = static_library('base', 'error.c', 'frame.c', 'io.c', 'job.c', 'tree.c', include_directories: src, pic: true)
