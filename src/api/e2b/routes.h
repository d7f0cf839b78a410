/* The handlers that door.c lists, by file. */
#pragma once

#include "http/http.h"

/* access.c */
http_handler e2b_admit_key, e2b_admit_token, e2b_health;

/* lifecycle.c */
http_handler e2b_create, e2b_get, e2b_kill, e2b_set_timeout, e2b_connect, e2b_pause, e2b_set_network;

/* listing.c */
http_handler e2b_list;

/* snapshots.c */
http_handler e2b_create_snapshot, e2b_list_snapshots, e2b_delete_snapshot, e2b_fork, e2b_metrics;

/* transfer.c */
http_handler e2b_download, e2b_upload;

/* filesystem.c */
http_handler e2b_stat, e2b_make_dir, e2b_move, e2b_list_dir, e2b_remove;

/* watchers.c */
http_handler e2b_watch_dir, e2b_create_watcher, e2b_get_watcher_events, e2b_remove_watcher;

/* process_streams.c */
http_handler e2b_start_process, e2b_connect_process;

/* processes.c */
http_handler e2b_list_processes, e2b_send_input, e2b_stream_input, e2b_close_stdin, e2b_send_signal,
	e2b_update_process;

/* contexts.c */
http_handler e2b_create_context, e2b_list_contexts, e2b_restart_context, e2b_delete_context;

/* execute.c */
http_handler e2b_execute;

/* routing.c */
extern const struct http_route e2b_control_routing[], e2b_sandbox_routing[];
