/* The handlers of the Daytona door, by file. */
#pragma once

#include "http/http.h"

/* events.c */
http_handler daytona_events;

/* files.c */
http_handler daytona_list_files, daytona_find_in_files, daytona_search_names, daytona_file_info,
	daytona_make_folder, daytona_remove_file, daytona_move_file, daytona_set_permissions,
	daytona_replace_in_files;

/* git.c */
http_handler daytona_git;

/* interpreter.c */
http_handler daytona_interpret, daytona_create_context, daytona_list_contexts, daytona_delete_context;

/* listing.c */
http_handler daytona_list;

/* runs.c */
http_handler daytona_execute, daytona_code_run;

/* sandboxes.c */
http_handler daytona_create, daytona_get, daytona_delete, daytona_start, daytona_stop, daytona_pause,
	daytona_archive, daytona_touch, daytona_get_toolbox_url, daytona_change, daytona_set_labels,
	daytona_change_by_path, daytona_set_env, daytona_work_dir, daytona_home_dir, daytona_metrics;

/* sessions.c */
http_handler daytona_create_session, daytona_list_sessions, daytona_get_session, daytona_delete_session,
	daytona_session_execute, daytona_get_command, daytona_command_logs, daytona_command_input;

/* signing.c */
http_handler daytona_preview, daytona_signed_preview, daytona_expire_preview, daytona_get_signing_key,
	daytona_rotate_signing_key;

/* snapshots.c */
http_handler daytona_list_snapshots, daytona_get_snapshot, daytona_delete_snapshot, daytona_snapshot_image,
	daytona_snapshot_sandbox, daytona_fork, daytona_create_volume, daytona_get_volume,
	daytona_list_volumes, daytona_delete_volume;

/* terminals.c */
http_handler daytona_open_terminal, daytona_join_terminal, daytona_create_terminal, daytona_list_terminals,
	daytona_get_terminal, daytona_resize_terminal, daytona_kill_terminal;

/* transfer.c */
http_handler daytona_upload_many, daytona_upload, daytona_download, daytona_download_many;

/* routing.c */
extern const struct http_route daytona_routing[];
