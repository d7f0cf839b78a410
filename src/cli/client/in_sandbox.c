/* `run`, `exec` and `shell` with --sandbox. */
#include "base/cleanup.h"
#include "base/layout.h"
#include "cli/client/attach.h"
#include "cli/client/commands.h"
#include "cli/client/transfer.h"
#include "cli/local/foreground.h"

/* The other options describe a new sandbox. */
static const bool applies[OPTION_COUNT] = {
	[OPTION_CODE] = true,
	[OPTION_TEXT] = true,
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
		if (!applies[id] && options->origins[id] && g_str_has_prefix(options->origins[id], "--"))
			return fail(
				error, ERROR_INVALID,
				"%s does not go with --sandbox; see `sandlot create --help` and `sandlot cp --help`",
				options->origins[id]);
	return 0;
}

static int keep_file(const struct remote *remote, struct keeper *keeper, const char *folder, const char *path,
		     struct error *error)
{
	g_autofree char *inside = g_build_filename(folder, path, NULL);
	g_autoptr(json_t) entry = transfer_stat(remote, inside, error);
	if (!entry)
		return error->kind == ERROR_NOT_FOUND ? 0 : -1;
	const char *type = member_text(entry, "type");
	if (g_str_equal(type, "symlink")) {
		g_autoptr(GString) target = member_bytes(entry, "target", "target_base64");
		return output_saver_save_link(keeper, folder, path, target->str) < 0
			       ? fail_errno(error, "make the link")
			       : 0;
	}
	return g_str_equal(type, "file") ? transfer_down(remote, entry, keeper->folder_fd, path, error) : 0;
}

/* A file that cannot be kept fails the command, but does not cost the others. */
static int keep_changed(const struct remote *remote, struct keeper *keeper, const json_t *result,
			struct error *error)
{
	const json_t *changes = json_object_get(result, "files");
	const char *folder = json_string_value(json_object_get(result, "files_dir")) ?: SANDBOX_WORKSPACE;
	int status = 0;
	for (size_t i = 0; i < json_array_size(changes); i++) {
		const json_t *change = json_array_get(changes, i);
		g_autoptr(GString) path = member_bytes(change, "path", "path_base64");
		struct error failure;
		if (g_str_equal(member_text(change, "change"), "removed") ||
		    keep_file(remote, keeper, folder, path->str, &failure) == 0)
			continue;
		*error = failure;
		status = fail_context(error, "keep %s in %s", path->str, keeper->folder);
		if (error->kind == ERROR_UNAVAILABLE || error->kind == ERROR_TIMEOUT)
			break;
	}
	if (status == 0 && json_is_true(json_object_get(result, "files_truncated")))
		return fail(
			error, ERROR_TOO_LARGE,
			"%s may lack files: the workspace has too many to list, or a folder that cannot be read. Fetch the rest with `sandlot cp`",
			keeper->folder);
	return status;
}

static int carry(struct foreground *foreground, const struct run_request *request, const struct run_io *io,
		 struct run_result *result, struct error *error)
{
	const struct remote *remote = foreground->user;
	foreground->reported = attach_run(remote, request, io, error);
	if (!foreground->reported)
		return -1;
	run_result_read_verdict(result, foreground->reported);
	if (foreground->keeper.folder &&
	    keep_changed(remote, &foreground->keeper, foreground->reported, &foreground->error) < 0)
		foreground->failed = true;
	return 0;
}

int run_in_sandbox(const struct options *options, request_describer *describe, struct error *error)
{
	cleanup_remote struct remote remote = { 0 };
	cleanup_setup struct setup setup = { 0 };
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	struct foreground foreground = { .options = options, .user = &remote };
	if (refuse_other_flags(options, error) < 0 || remote_open(&remote, options, error) < 0 ||
	    remote_choose_to_use(&remote, option_value(options, OPTION_SANDBOX), error) < 0 ||
	    foreground_prepare(&foreground, &setup, &request, describe, error) < 0)
		return -1;
	request.env = g_strdupv(setup.spec.env);
	if (option_value(options, OPTION_LANGUAGE))
		request.language = setup.spec.language;
	return foreground_attend(&foreground, &request, carry, error);
}
