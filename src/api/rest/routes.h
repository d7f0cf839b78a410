/* The REST API's handlers, by the file that has them. */
#pragma once

#include "http/http.h"

/* runs.c */
http_handler route_run_once, route_run, route_agent_once, route_agent;

/* history.c */
http_handler route_list_runs, route_get_run;

/* sandboxes.c */
http_handler route_create_sandbox, route_list_sandboxes, route_get_sandbox, route_update_sandbox,
	route_delete_sandbox, route_stop_sandbox, route_start_sandbox, route_pause_sandbox,
	route_resume_sandbox, route_sandbox_usage;

/* snapshots.c */
http_handler route_create_snapshot, route_list_snapshots, route_get_snapshot, route_delete_snapshot,
	route_fork_sandbox, route_roll_back_sandbox;

/* volumes.c */
http_handler route_create_volume, route_list_volumes, route_get_volume, route_delete_volume;

/* contexts.c */
http_handler route_create_context, route_list_contexts, route_list_shells, route_interrupt_context,
	route_restart_context, route_delete_context;

/* services.c */
http_handler route_start_service, route_list_services, route_get_service, route_service_logs,
	route_stop_service, route_get_preview;

/* processes.c */
http_handler route_cancel_runs, route_start_process, route_list_processes, route_get_process,
	route_delete_process, route_process_output, route_process_input, route_signal_process,
	route_resize_process, route_cancel_process;

/* files.c */
http_handler route_upload_file, route_download_file, route_remove_file, route_chmod_file, route_stat_file,
	route_move_file, route_make_link, route_search_files, route_watch_files, route_list_folder,
	route_make_folder;

/* images.c */
http_handler route_list_images, route_get_image, route_pull_image, route_import_image, route_build_image,
	route_remove_image;

/* keys.c */
http_handler route_create_key, route_list_keys, route_revoke_key;

/* health.c */
http_handler route_health, route_list_backends, route_metrics;

/* routing.c */
http_handler route_list_servers;
extern const struct http_route rest_routing[];

/* openapi.c */
http_handler route_openapi;
