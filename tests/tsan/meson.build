# What a program needs under ThreadSanitizer, and nothing otherwise.
tsan_ordering = static_library('tsan_ordering', 'ordering.c', dependencies: glib, build_by_default: false)
tsan_dep = []
if get_option('b_sanitize') == 'thread'
  wraps = []
  foreach call : [
    'clone',
    'flockfile',
    'funlockfile',
    'g_atomic_rc_box_release_full',
    'g_cond_wait',
    'g_cond_wait_until',
    'g_free',
    'g_mutex_clear',
    'g_mutex_lock',
    'g_mutex_trylock',
    'g_mutex_unlock',
  ]
    wraps += '-Wl,--wrap=' + call
  endforeach
  tsan_dep = declare_dependency(link_whole: tsan_ordering, link_args: [wraps, '-Wl,--export-dynamic-symbol=__tsan_default_suppressions'])
endif
