/* `run`, `exec` and `shell` with --sandbox. */
#include "base/cleanup.h"
#include "base/layout.h"
#include "cli/attach.h"
#include "cli/commands.h"
#include "cli/foreground.h"
#include "cli/transfer.h"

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

static int keep_changed(const struct remote *remote, const struct keeper *keeper, const json_t *result,
			struct error *error)
{
	const json_t *changes = json_object_get(result, "files");
	for (size_t i = 0; keeper->folder && i < json_array_size(changes); i++) {
		const char *path = member_text(json_array_get(changes, i), "path");
		g_autofree char *inside = g_build_filename(SANDBOX_WORKSPACE, path, NULL);
		g_autoptr(json_t) entry = transfer_stat(remote, inside, error);
		if (!entry && error->kind != ERROR_NOT_FOUND)
			return -1;
		if (g_str_equal(member_text(entry, "type"), "file") &&
		    transfer_down(remote, entry, keeper->folder_fd, path, error) < 0)
			return -1;
	}
	if (keeper->folder && json_is_true(json_object_get(result, "files_truncated")))
		say("the run changed more files than a result lists; fetch the rest with `sandlot cp`");
	return 0;
}

static int carry(struct foreground *foreground, const struct run_request *request, const struct run_io *io,
		 struct run_result *result, struct error *error)
{
	const struct remote *remote = foreground->user;
	foreground->reported = attach_run(remote, request, io, error);
	if (!foreground->reported)
		return -1;
	run_result_read_verdict(result, foreground->reported);
	foreground->failed |=
		keep_changed(remote, &foreground->keeper, foreground->reported, &foreground->error) < 0;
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
