/* The Daytona door's table of routes, and its answer to those that Sandlot lacks. */
#include "api/daytona/door.h"

#include "api/daytona/daytona.h"
#include "base/cleanup.h"

#define API DAYTONA_PREFIX
#define SANDBOX API "/sandbox/{id}"
#define TOOLBOX DAYTONA_TOOLBOX "/{id}"
#define SESSION TOOLBOX "/process/session/{session}"
#define TERMINAL TOOLBOX "/process/pty/{terminal}"

/* Names the missing feature in the refusal, by a part of the request's path. */
static const struct {
	const char *segment, *feature;
} unsupported_features[] = {
	{ "/lsp/", "LSP" },
	{ "/computeruse/", "computer use" },
	{ "/ssh-access", "SSH access" },
	{ "/secret", "keeping secrets" },
	{ "/warm-pools", "managing warm pools" },
	{ "/object-storage/", "adding local files to an image" },
	{ "/session/entrypoint", "running an image's entrypoint" },
	{ "/nodes", "a sandbox of several nodes" },
	{ API "/config", "the history of metrics" },
	{ API "/v2/", "Daytona's v2 API (use the client's `v0` instead)" },
};

static int refuse_unsupported(struct http_call *call, struct error *error)
{
	const char *target = http_target(call);
	g_autofree char *path = g_strndup(target, strcspn(target, "?"));
	g_autofree char *route = g_strdup_printf("%s %.200s", http_method(call), path);
	const char *feature = route;
	for (size_t i = 0; i < LENGTH(unsupported_features); i++)
		if (strstr(path, unsupported_features[i].segment))
			feature = unsupported_features[i].feature;
	daytona_unsupported(feature, error);
	return http_fail_with(call, 501);
}

static const struct http_route routes[] = {
	{ "POST", API "/sandbox", daytona_create, api_flush },
	{ "GET", API "/sandbox", daytona_list },
	{ "GET", SANDBOX, daytona_get },
	{ "DELETE", SANDBOX, daytona_delete, api_flush },
	{ "POST", SANDBOX "/start", daytona_start, api_flush },
	{ "POST", SANDBOX "/recover", daytona_start, api_flush },
	{ "POST", SANDBOX "/stop", daytona_stop, api_flush },
	{ "POST", SANDBOX "/pause", daytona_pause, api_flush },
	{ "POST", SANDBOX "/archive", daytona_archive, api_flush },
	{ "POST", SANDBOX "/last-activity", daytona_touch },
	{ "GET", SANDBOX "/toolbox-proxy-url", daytona_get_toolbox_url },

	{ "PUT", SANDBOX "/labels", daytona_set_labels, api_flush },
	{ "POST", SANDBOX "/resize", daytona_change, api_flush },
	{ "POST", SANDBOX "/network-settings", daytona_change, api_flush },
	{ "POST", SANDBOX "/public/{public}", daytona_change_by_path, api_flush },
	{ "POST", SANDBOX "/autostop/{autoStopInterval}", daytona_change_by_path, api_flush },
	{ "POST", SANDBOX "/autopause/{autoPauseInterval}", daytona_change_by_path, api_flush },
	{ "POST", SANDBOX "/autoarchive/{autoArchiveInterval}", daytona_change_by_path, api_flush },
	{ "POST", SANDBOX "/autodelete/{autoDeleteInterval}", daytona_change_by_path, api_flush },
	{ "POST", SANDBOX "/ttl/{ttlMinutes}", daytona_change_by_path, api_flush },

	{ "GET", SANDBOX "/ports/{port}/preview-url", daytona_preview },
	{ "GET", SANDBOX "/ports/{port}/signed-preview-url", daytona_signed_preview },
	{ "POST", SANDBOX "/ports/{port}/signed-preview-url/{token}/expire", daytona_expire_preview,
	  api_flush },
	{ "GET", SANDBOX "/signing-key", daytona_get_signing_key },
	{ "POST", SANDBOX "/signing-key/rotate", daytona_rotate_signing_key, api_flush },

	{ "POST", SANDBOX "/fork", daytona_fork, api_flush },
	{ "POST", SANDBOX "/snapshot", daytona_snapshot_sandbox, api_flush },
	{ "POST", API "/snapshots", daytona_snapshot_image, api_flush },
	{ "GET", API "/snapshots", daytona_list_snapshots },
	{ "GET", API "/snapshots/{snapshot}", daytona_get_snapshot },
	{ "POST", API "/snapshots/{snapshot}/activate", daytona_get_snapshot },
	{ "DELETE", API "/snapshots/{snapshot}", daytona_delete_snapshot, api_flush },
	{ "POST", API "/volumes", daytona_create_volume, api_flush },
	{ "GET", API "/volumes", daytona_list_volumes },
	{ "GET", API "/volumes/{volume}", daytona_get_volume },
	{ "GET", API "/volumes/by-name/{volume}", daytona_get_volume },
	{ "DELETE", API "/volumes/{volume}", daytona_delete_volume, api_flush },

	{ "GET", TOOLBOX "/system/metrics", daytona_metrics },
	{ "GET", TOOLBOX "/work-dir", daytona_work_dir },
	{ "GET", TOOLBOX "/user-home-dir", daytona_home_dir },
	{ "POST", TOOLBOX "/env", daytona_set_env, api_flush },
	{ "POST", TOOLBOX "/process/execute", daytona_execute },
	{ "POST", TOOLBOX "/process/code-run", daytona_code_run },

	{ "GET", TOOLBOX "/process/interpreter/execute", daytona_interpret },
	{ "POST", TOOLBOX "/process/interpreter/context", daytona_create_context },
	{ "GET", TOOLBOX "/process/interpreter/context", daytona_list_contexts },
	{ "DELETE", TOOLBOX "/process/interpreter/context/{context}", daytona_delete_context },

	{ "POST", TOOLBOX "/process/session", daytona_create_session },
	{ "GET", TOOLBOX "/process/session", daytona_list_sessions },
	{ "GET", TOOLBOX "/process/session/entrypoint/{rest...}", refuse_unsupported },
	{ "GET", TOOLBOX "/process/session/entrypoint", refuse_unsupported },
	{ "GET", SESSION, daytona_get_session },
	{ "DELETE", SESSION, daytona_delete_session },
	{ "POST", SESSION "/exec", daytona_session_execute },
	{ "GET", SESSION "/command/{command}", daytona_get_command },
	{ "GET", SESSION "/command/{command}/logs", daytona_command_logs },
	{ "POST", SESSION "/command/{command}/input", daytona_command_input },

	{ "GET", TOOLBOX "/process/pty/create-connect", daytona_open_terminal },
	{ "POST", TOOLBOX "/process/pty", daytona_create_terminal },
	{ "GET", TOOLBOX "/process/pty", daytona_list_terminals },
	{ "GET", TERMINAL, daytona_get_terminal },
	{ "DELETE", TERMINAL, daytona_kill_terminal },
	{ "GET", TERMINAL "/connect", daytona_join_terminal },
	{ "POST", TERMINAL "/resize", daytona_resize_terminal },

	{ "GET", TOOLBOX "/files", daytona_list_files },
	{ "DELETE", TOOLBOX "/files", daytona_remove_file, api_flush },
	{ "GET", TOOLBOX "/files/info", daytona_file_info },
	{ "POST", TOOLBOX "/files/folder", daytona_make_folder, api_flush },
	{ "POST", TOOLBOX "/files/move", daytona_move_file, api_flush },
	{ "POST", TOOLBOX "/files/permissions", daytona_set_permissions, api_flush },
	{ "GET", TOOLBOX "/files/find", daytona_find_in_files },
	{ "GET", TOOLBOX "/files/search", daytona_search_names },
	{ "POST", TOOLBOX "/files/replace", daytona_replace_in_files, api_flush },
	{ "POST", TOOLBOX "/files/bulk-upload", daytona_upload_many, api_flush },
	{ "POST", TOOLBOX "/files/bulk-download", daytona_download_many },
	{ "POST", TOOLBOX "/files/upload-v2", daytona_upload, api_flush },
	{ "POST", TOOLBOX "/files/upload", daytona_upload, api_flush },
	{ "GET", TOOLBOX "/files/download", daytona_download },

	{ "GET", TOOLBOX "/git/{action...}", daytona_git },
	{ "POST", TOOLBOX "/git/{action...}", daytona_git },
	{ "DELETE", TOOLBOX "/git/{action...}", daytona_git },

	{ "GET", API "/{rest...}", refuse_unsupported },
	{ "POST", API "/{rest...}", refuse_unsupported },
	{ "PUT", API "/{rest...}", refuse_unsupported },
	{ "PATCH", API "/{rest...}", refuse_unsupported },
	{ "DELETE", API "/{rest...}", refuse_unsupported },
	{ 0 },
};

static int admit(struct http_call *call, struct error *error)
{
	return (daytona_is_signed(call) ? daytona_admit_signed : api_admit)(call, error);
}

static void reply_error(struct http_call *call, int status, const struct error *error)
{
	struct error shown = *error;
	bool of_a_file = http_param(call, "id") && strstr(http_target(call), "/files");
	daytona_reply_error(call, status, of_a_file ? daytona_file_error_code(error) : NULL, &shown);
}

const struct http_door daytona_door = { .routes = routes,
					.admit = admit,
					.reply_error = reply_error,
					.prefix = API,
					.routing = daytona_routing };

static const struct http_route event_routes[] = { { "GET", API "/socket.io", daytona_events }, { 0 } };
const struct http_door daytona_events_door = { .routes = event_routes, .reply_error = reply_error };
