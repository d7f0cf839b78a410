/*
 * A checkpoint is a snapshot named "SANDBOX/LABEL". So no label of a model's replaces a snapshot that someone
 * else made, and projects that share a state directory keep theirs apart.
 */
#include <string.h>

#include "api/mcp/project_lock.h"
#include "api/mcp/sessions.h"
#include "api/mcp/tools.h"
#include "sandbox/runs/runs.h"
#include "sandbox/snapshots/snapshots.h"
#include "util/tokens.h"

enum {
	MAX_CHECKPOINTS = 10,
	MAX_LABEL_BYTES = 200,
};

static const char *label_of(const json_t *checkpoint)
{
	return field_text(checkpoint, "name") + strlen(field_text(checkpoint, "sandbox")) + 1;
}

/* Oldest first. */
static json_t *list_checkpoints(const struct tool_call *call, struct error *error)
{
	const char *id = sandbox_id(call->use.sandbox);
	g_autofree char *prefix = g_strconcat(id, "/", NULL);
	json_t *snapshots = snapshots_list(call->server->registry, call->tenant, error);
	for (size_t i = json_array_size(snapshots); i-- > 0;) {
		const json_t *snapshot = json_array_get(snapshots, i);
		if (!g_str_equal(field_text(snapshot, "sandbox"), id) ||
		    !g_str_has_prefix(field_text(snapshot, "name"), prefix))
			json_array_remove(snapshots, i);
	}
	return snapshots;
}

static char *next_number(const json_t *checkpoints)
{
	guint64 highest = 0;
	for (size_t i = 0; i < json_array_size(checkpoints); i++) {
		guint64 number = 0;
		g_ascii_string_to_unsigned(label_of(json_array_get(checkpoints, i)), 10, 0, G_MAXINT64,
					   &number, NULL);
		highest = MAX(highest, number);
	}
	return g_strdup_printf("%" G_GUINT64_FORMAT, highest + 1);
}

/* Gives a line to each place that code can change and no checkpoint holds. Returns whether there is one. */
static bool name_left_out(struct tool_call *call, const char *fate)
{
	size_t length_before = call->answer.text->len;
	const GArray *mounts = call->server->config->mounts;
	for (unsigned i = 0; i < mounts->len; i++)
		if (g_array_index(mounts, struct host_mount, i).writable)
			answer_line(&call->answer, "%s is a real folder of the user's, and %s.",
				    g_array_index(mounts, struct host_mount, i).target, fate);
	const json_t *volumes = call->use.view.spec->volumes;
	for (size_t i = 0; i < json_array_size(volumes); i++)
		if (!json_is_true(json_object_get(json_array_get(volumes, i), "read_only")))
			answer_line(&call->answer, "%s is a volume, and %s.",
				    field_text(json_array_get(volumes, i), "path"), fate);
	return call->answer.text->len > length_before;
}

static int drop_oldest(struct tool_call *call, struct error *error)
{
	g_autoptr(json_t) checkpoints = list_checkpoints(call, error);
	for (size_t i = 0; i + MAX_CHECKPOINTS < json_array_size(checkpoints); i++) {
		const json_t *oldest = json_array_get(checkpoints, i);
		if (snapshot_delete(call->server->registry, call->tenant, field_text(oldest, "id"), error) ==
		    0)
			answer_line(&call->answer, "Checkpoint %s was dropped: only the last %d are kept.",
				    label_of(oldest), MAX_CHECKPOINTS);
	}
	return checkpoints ? 0 : -1;
}

int tool_checkpoint(struct tool_call *call, struct error *error)
{
	/* A model that took its whole workspace to be safe might destroy the user's files. */
	if (!call_flag(call, "own_files_only") && name_left_out(call, "a rollback cannot undo changes there"))
		return fail(error, ERROR_CONFLICT,
			    "nothing was saved. Protect those files with git or a copy. To save only the "
			    "sandbox's own files, such as installed packages, pass `own_files_only: true`");
	g_autoptr(json_t) earlier = list_checkpoints(call, error);
	if (!earlier)
		return -1;
	g_autofree char *label = g_strdup(call_string(call, "name")) ?: next_number(earlier);
	if (strlen(label) > MAX_LABEL_BYTES)
		return fail(error, ERROR_INVALID, "`name` must be at most %d bytes long", MAX_LABEL_BYTES);
	g_autofree char *name = g_strconcat(sandbox_id(call->use.sandbox), "/", label, NULL);
	struct snapshot_params order = { name, .replace = true, .idle_timeout_ms = SNAPSHOT_WEEK_MS };
	g_autoptr(json_t) snapshot = snapshot_create(call->use.sandbox, &order, error);
	if (!snapshot)
		return -1;
	answer_line(&call->answer, "Saved checkpoint %s: files only, not variables or processes.", label);
	name_left_out(call, "was NOT saved");
	if (project_lock_has_others(call->server->project_lock))
		answer_line(
			&call->answer,
			"Another client is using these files, so a rollback will be refused until it has ended.");
	call->answer.structured = json_pack("{ss ss}", "name", label, "snapshot", field_text(snapshot, "id"));
	return drop_oldest(call, error);
}

/* With @label NULL, the latest. */
static const json_t *choose(const json_t *checkpoints, const char *label, struct error *error)
{
	g_autoptr(GString) known = g_string_new(NULL);
	for (size_t i = json_array_size(checkpoints); i-- > 0;) {
		const json_t *checkpoint = json_array_get(checkpoints, i);
		if (!label || g_str_equal(label, label_of(checkpoint)) ||
		    g_str_equal(label, field_text(checkpoint, "id")))
			return checkpoint;
		g_string_append_printf(known, "%s%s", known->len ? ", " : "", label_of(checkpoint));
	}
	if (known->len)
		error_set(error, ERROR_NOT_FOUND, "no such checkpoint; newest first, there are: %s",
			  known->str);
	else
		error_set(error, ERROR_NOT_FOUND, "this sandbox has no checkpoint");
	return NULL;
}

static int spare_other_sessions(const struct tool_call *call, const json_t *checkpoint, struct error *error)
{
	if (!mcp_sessions_others_have_worked(call->server->sessions, call->session,
					     sandbox_id(call->use.sandbox),
					     time_from_json(json_object_get(checkpoint, "created_at"))))
		return 0;
	return fail(
		error, ERROR_CONFLICT,
		"another client has worked in this sandbox since that checkpoint, and would lose its work. "
		"Undo your changes one by one, or ask the user to close that client. "
		"One that has been silent for %d minutes counts as closed",
		MCP_LIVE_MINUTES);
}

int tool_rollback(struct tool_call *call, struct error *error)
{
	g_autoptr(json_t) checkpoints = list_checkpoints(call, error);
	const json_t *chosen = checkpoints ? choose(checkpoints, call_string(call, "name"), error) : NULL;
	if (!chosen)
		return -1;
	if (spare_other_sessions(call, chosen, error) < 0 ||
	    project_lock_exclude(call->server->project_lock, error) < 0)
		return fail_context(error, "nothing was rolled back");
	int status = sandbox_roll_back(call->use.sandbox, field_text(chosen, "id"), error);
	project_lock_share(call->server->project_lock);
	if (status < 0 || call_revisit(call, error) < 0)
		return -1;
	/* This loss was asked for, so the next call need not be told of it. */
	sandbox_use_take_notice(&call->use);
	answer_line(
		&call->answer,
		"The sandbox's own files are as at checkpoint %s. Variables, shells and jobs are gone; servers were started again.",
		label_of(chosen));
	name_left_out(call, "was NOT rolled back");
	call->answer.structured =
		json_pack("{ss ss}", "name", label_of(chosen), "snapshot", field_text(chosen, "id"));
	return 0;
}
