base = static_library('base', 'error.c', include_directories: src, pic: true)
