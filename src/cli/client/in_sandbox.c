/* `run`, `exec`, `shell` and `agent` with --sandbox: the run is carried out on a server. */
#include "base/cleanup.h"
#include "base/layout.h"
#include "cli/client/attach.h"
#include "cli/client/commands.h"
#include "cli/client/transfer.h"
#include "cli/local/foreground.h"

/* The other options describe a new sandbox. */
static const bool goes_with_sandbox[OPTION_COUNT] = {
	[OPTION_CODE] = true,
	[OPTION_COMMAND] = true,
	[OPTION_LANGUAGE] = true,
	[OPTION_TIMEOUT] = true,
	[OPTION_ENV] = true,
	[OPTION_CWD] = true,
	[OPTION_OUTPUT] = true,
	[OPTION_EXPECT] = true,
	[OPTION_SANDBOX] = true,
	[OPTION_JSON] = true,
	[OPTION_URL] = true,
	[OPTION_CA_CERT] = true,
	[OPTION_STATE_DIR] = true,
	[OPTION_INSTALL_MISSING] = true,
	[OPTION_AGENT_FALLBACK] = true,
	[OPTION_MAX_STEPS] = true,
};

static int refuse_other_flags(const struct options *options, struct error *error)
{
	for (enum option_id id = 0; id < OPTION_COUNT; id++)
		if (!goes_with_sandbox[id] && options->origins[id] &&
		    g_str_has_prefix(options->origins[id], "--"))
			return fail(
				error, ERROR_INVALID,
				"%s does not go with --sandbox; see `sandlot create --help` and `sandlot cp --help`",
				options->origins[id]);
	return 0;
}

static int save_file(const struct rest_client *client, struct output_saver *saver, const char *folder,
		     const char *path, struct error *error)
{
	g_autofree char *inside = g_build_filename(folder, path, NULL);
	g_autoptr(json_t) entry = transfer_stat(client, inside, error);
	if (!entry)
		return error->kind == ERROR_NOT_FOUND ? 0 : -1;
	const char *type = member_text(entry, "type");
	if (g_str_equal(type, "symlink")) {
		g_autoptr(GString) target = member_bytes(entry, "target", "target_base64");
		return output_saver_save_link(saver, folder, path, target->str) < 0
			       ? fail_errno(error, "make the link")
			       : 0;
	}
	return g_str_equal(type, "file") ? transfer_down(client, entry, saver->folder_fd, path, error) : 0;
}

/* A file that cannot be saved fails the command, but the other files are still saved. */
static int save_changed_files(const struct rest_client *client, struct output_saver *saver,
			      const json_t *result, struct error *error)
{
	const json_t *changes = json_object_get(result, "files");
	const char *folder = json_string_value(json_object_get(result, "files_dir")) ?: SANDBOX_WORKSPACE;
	int status = 0;
	for (size_t i = 0; i < json_array_size(changes); i++) {
		const json_t *change = json_array_get(changes, i);
		g_autoptr(GString) path = member_bytes(change, "path", "path_base64");
		struct error failure;
		if (g_str_equal(member_text(change, "change"), "removed") ||
		    save_file(client, saver, folder, path->str, &failure) == 0)
			continue;
		*error = failure;
		status = fail_context(error, "keep %s in %s", path->str, saver->folder);
		if (error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_TIMEOUT)
			break;
	}
	if (status == 0 && json_is_true(json_object_get(result, "files_truncated")))
		return fail(
			error, ERROR_TOO_LARGE,
			"%s may lack files: the workspace has too many to list, or a folder that cannot be read. Fetch the rest with `sandlot cp`",
			saver->folder);
	return status;
}

static int execute_on_server(struct foreground *foreground, const struct run_request *request,
			     const struct run_io *io, struct run_result *result, struct error *error)
{
	const struct rest_client *client = foreground->user;
	foreground->server_result = attach_run(client, request, io, error);
	if (!foreground->server_result)
		return -1;
	run_result_read_outcome(result, foreground->server_result);
	if (foreground->saver.folder &&
	    save_changed_files(client, &foreground->saver, foreground->server_result, &foreground->error) < 0)
		foreground->failed = true;
	return 0;
}

int run_in_sandbox(const struct options *options, request_builder *build_request, struct error *error)
{
	cleanup_rest_client struct rest_client client = { 0 };
	cleanup_setup struct setup setup = { 0 };
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	struct foreground foreground = { .options = options, .user = &client };
	if (refuse_other_flags(options, error) < 0 || rest_client_open(&client, options, error) < 0 ||
	    rest_client_select_and_start(&client, option_value(options, OPTION_SANDBOX), error) < 0 ||
	    foreground_prepare(&foreground, &setup, &request, build_request, error) < 0)
		return -1;
	request.env = g_strdupv(setup.spec.env);
	if (option_value(options, OPTION_LANGUAGE))
		request.language = setup.spec.language;
	return foreground_execute(&foreground, &request, execute_on_server, error);
}
