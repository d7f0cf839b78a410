/* The REST API's table of routes. */
#include "api/rest/door.h"

#include "api/rest/routes.h"
#include "server/api.h"

#define SANDBOX "/v1/sandboxes/{id}"

static const struct http_route routes[] = {
	{ "POST", "/v1/run", route_run_once },
	{ "POST", SANDBOX "/run", route_run },
	{ "POST", "/v1/agent", route_agent_once },
	{ "POST", SANDBOX "/agent", route_agent },
	{ "GET", "/v1/runs", route_list_runs },
	{ "GET", "/v1/runs/{run}", route_get_run },

	{ "POST", "/v1/sandboxes", route_create_sandbox, api_flush },
	{ "GET", "/v1/sandboxes", route_list_sandboxes },
	{ "GET", SANDBOX, route_get_sandbox },
	{ "PATCH", SANDBOX, route_update_sandbox, api_flush },
	{ "DELETE", SANDBOX, route_delete_sandbox, api_flush },
	{ "POST", SANDBOX "/stop", route_stop_sandbox, api_flush },
	{ "POST", SANDBOX "/start", route_start_sandbox, api_flush },
	{ "POST", SANDBOX "/pause", route_pause_sandbox, api_flush },
	{ "POST", SANDBOX "/resume", route_resume_sandbox, api_flush },
	{ "GET", SANDBOX "/usage", route_sandbox_usage },

	{ "POST", SANDBOX "/snapshot", route_create_snapshot, api_flush },
	{ "POST", SANDBOX "/fork", route_fork_sandbox, api_flush },
	{ "POST", SANDBOX "/rollback", route_roll_back_sandbox, api_flush },
	{ "GET", "/v1/snapshots", route_list_snapshots },
	{ "GET", "/v1/snapshots/{snapshot}", route_get_snapshot },
	{ "DELETE", "/v1/snapshots/{snapshot}", route_delete_snapshot, api_flush },

	{ "POST", "/v1/volumes", route_create_volume, api_flush },
	{ "GET", "/v1/volumes", route_list_volumes },
	{ "GET", "/v1/volumes/{volume}", route_get_volume },
	{ "DELETE", "/v1/volumes/{volume}", route_delete_volume, api_flush },

	{ "POST", SANDBOX "/contexts", route_create_context },
	{ "GET", SANDBOX "/contexts", route_list_contexts },
	{ "DELETE", SANDBOX "/contexts/{context}", route_delete_context },
	{ "POST", SANDBOX "/contexts/{context}/interrupt", route_interrupt_context },
	{ "POST", SANDBOX "/contexts/{context}/restart", route_restart_context },
	{ "GET", SANDBOX "/shells", route_list_shells },
	{ "DELETE", SANDBOX "/shells/{shell}", route_delete_context },
	{ "POST", SANDBOX "/shells/{shell}/interrupt", route_interrupt_context },
	{ "POST", SANDBOX "/shells/{shell}/restart", route_restart_context },

	{ "POST", SANDBOX "/services", route_start_service },
	{ "GET", SANDBOX "/services", route_list_services },
	{ "GET", SANDBOX "/services/{service}", route_get_service },
	{ "DELETE", SANDBOX "/services/{service}", route_stop_service },
	{ "GET", SANDBOX "/services/{service}/logs", route_service_logs },
	{ "GET", SANDBOX "/previews/{port}", route_get_preview },

	{ "POST", SANDBOX "/cancel", route_cancel_runs },
	{ "POST", SANDBOX "/processes", route_start_process },
	{ "GET", SANDBOX "/processes", route_list_processes },
	{ "GET", SANDBOX "/processes/{process}", route_get_process },
	{ "DELETE", SANDBOX "/processes/{process}", route_delete_process },
	{ "GET", SANDBOX "/processes/{process}/output", route_process_output },
	{ "POST", SANDBOX "/processes/{process}/input", route_process_input },
	{ "POST", SANDBOX "/processes/{process}/signal", route_signal_process },
	{ "POST", SANDBOX "/processes/{process}/resize", route_resize_process },
	{ "POST", SANDBOX "/processes/{process}/cancel", route_cancel_process },

	{ "PUT", SANDBOX "/files", route_upload_file, api_flush },
	{ "GET", SANDBOX "/files", route_download_file },
	{ "DELETE", SANDBOX "/files", route_remove_file, api_flush },
	{ "PATCH", SANDBOX "/files", route_chmod_file, api_flush },
	{ "GET", SANDBOX "/files/stat", route_stat_file },
	{ "POST", SANDBOX "/files/move", route_move_file, api_flush },
	{ "POST", SANDBOX "/files/link", route_make_link, api_flush },
	{ "GET", SANDBOX "/files/search", route_search_files },
	{ "GET", SANDBOX "/files/watch", route_watch_files },
	{ "GET", SANDBOX "/dir", route_list_folder },
	{ "POST", SANDBOX "/dir", route_make_folder, api_flush },

	{ "GET", "/v1/images", route_list_images },
	{ "POST", "/v1/images/pull", route_pull_image, api_flush },
	{ "POST", "/v1/images/import", route_import_image, api_flush },
	{ "POST", "/v1/images/build", route_build_image, api_flush },
	{ "GET", "/v1/images/{name}", route_get_image },
	{ "DELETE", "/v1/images/{name}", route_remove_image, api_flush },

	{ "POST", "/v1/keys", route_create_key, api_flush },
	{ "GET", "/v1/keys", route_list_keys },
	{ "DELETE", "/v1/keys/{id}", route_revoke_key, api_flush },

	{ "GET", "/v1/servers", route_list_servers },
	{ "GET", "/v1/backends", route_list_backends },
	{ "GET", "/metrics", route_metrics },
	{ "GET", "/v1/openapi.json", route_openapi },
	{ 0 },
};

static const struct http_route open_routes[] = {
	{ "GET", "/healthz", route_health },
	{ 0 },
};

const struct http_door rest_door = { .routes = routes, .admit = api_admit, .routing = rest_routing };
const struct http_door rest_open_door = { .routes = open_routes };
