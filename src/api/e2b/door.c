/* The tables of routes for E2B's three services. */
#include "api/e2b/door.h"

#include "api/e2b/e2b.h"
#include "api/e2b/routes.h"
#include "api/e2b/rpc.h"

#define SANDBOX "/sandboxes/{id}"
#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"

static int refuse_unsupported(struct http_call *call, struct error *error)
{
	error_set(error, ERROR_INVALID,
		  "Sandlot has no template builds, volumes, secrets or paused retention for E2B's clients. A "
		  "template is the name of one of its images or snapshots");
	return http_fail_with(call, 501);
}

static const struct http_route control_routes[] = {
	{ "POST", "/sandboxes", e2b_create, api_flush },
	{ "POST", "/v2/sandboxes", e2b_create, api_flush },
	{ "GET", "/sandboxes", e2b_list },
	{ "GET", "/v2/sandboxes", e2b_list },
	{ "GET", SANDBOX, e2b_get },
	{ "DELETE", SANDBOX, e2b_kill, api_flush },
	{ "POST", SANDBOX "/timeout", e2b_set_timeout, api_flush },
	{ "POST", SANDBOX "/connect", e2b_connect, api_flush },
	{ "POST", "/v2" SANDBOX "/connect", e2b_connect, api_flush },
	{ "POST", SANDBOX "/pause", e2b_pause, api_flush },
	{ "PUT", SANDBOX "/network", e2b_set_network, api_flush },

	{ "POST", SANDBOX "/snapshots", e2b_create_snapshot, api_flush },
	{ "GET", "/snapshots", e2b_list_snapshots },
	{ "DELETE", "/templates/{snapshot}", e2b_delete_snapshot, api_flush },
	{ "POST", SANDBOX "/fork", e2b_fork, api_flush },
	{ "GET", SANDBOX "/metrics", e2b_metrics },

	{ "PUT", SANDBOX "/paused-retention", refuse_unsupported },
	{ "POST", "/v3/templates", refuse_unsupported },
	{ "GET", "/templates/{rest...}", refuse_unsupported },
	{ "GET", "/volumes/{rest...}", refuse_unsupported },
	{ "POST", "/volumes", refuse_unsupported },
	{ "GET", "/secrets/{rest...}", refuse_unsupported },
	{ "POST", "/secrets/{rest...}", refuse_unsupported },
	{ 0 },
};

static const struct http_route sandbox_routes[] = {
	{ "GET", "/health", e2b_health },
	{ "GET", "/files", e2b_download },
	{ "POST", "/files", e2b_upload, api_flush },

	{ "POST", "/execute", e2b_execute },
	{ "POST", "/contexts", e2b_create_context },
	{ "GET", "/contexts", e2b_list_contexts },
	{ "POST", "/contexts/{context}/restart", e2b_restart_context },
	{ "DELETE", "/contexts/{context}", e2b_delete_context },
	{ 0 },
};

static const struct http_route rpc_routes[] = {
	{ "POST", PROCESS "Start", e2b_start_process },
	{ "POST", PROCESS "Connect", e2b_connect_process },
	{ "POST", PROCESS "List", e2b_list_processes },
	{ "POST", PROCESS "SendInput", e2b_send_input },
	{ "POST", PROCESS "StreamInput", e2b_stream_input },
	{ "POST", PROCESS "CloseStdin", e2b_close_stdin },
	{ "POST", PROCESS "SendSignal", e2b_send_signal },
	{ "POST", PROCESS "Update", e2b_update_process },

	{ "POST", FILESYSTEM "Stat", e2b_stat },
	{ "POST", FILESYSTEM "MakeDir", e2b_make_dir, api_flush },
	{ "POST", FILESYSTEM "Move", e2b_move, api_flush },
	{ "POST", FILESYSTEM "ListDir", e2b_list_dir },
	{ "POST", FILESYSTEM "Remove", e2b_remove, api_flush },
	{ "POST", FILESYSTEM "WatchDir", e2b_watch_dir },
	{ "POST", FILESYSTEM "CreateWatcher", e2b_create_watcher },
	{ "POST", FILESYSTEM "GetWatcherEvents", e2b_get_watcher_events },
	{ "POST", FILESYSTEM "RemoveWatcher", e2b_remove_watcher },
	{ 0 },
};

const struct http_door e2b_control_door = { .routes = control_routes,
					    .admit = e2b_admit_key,
					    .reply_error = e2b_reply_error,
					    .prefix = "/sandboxes",
					    .routing = e2b_control_routing };
const struct http_door e2b_sandbox_door = { .routes = sandbox_routes,
					    .admit = e2b_admit_token,
					    .reply_error = e2b_reply_sandbox_error,
					    .routing = e2b_sandbox_routing };
const struct http_door e2b_rpc_door = { .routes = rpc_routes,
					.admit = e2b_admit_token,
					.reply_error = rpc_reply_error,
					.routing = e2b_sandbox_routing };
