/* The tools `checkpoint` and `rollback`. */
#include "api/mcp/job_owners.h"
#include "api/mcp/project_lock.h"
#include "api/mcp/session_table.h"
#include "api/mcp/tools.h"
#include "sandbox/runs/runs.h"
#include "sandbox/snapshots/checkpoints.h"
#include "sandbox/snapshots/snapshots.h"
#include "util/tokens.h"

static struct checkpoint_owner owner_of(const struct tool_call *call)
{
	return (struct checkpoint_owner){ call->server->registry, call->tenant, call->use.sandbox };
}

/*
 * Adds a line to the answer for each writable host folder or volume, since no checkpoint holds those. Returns
 * whether there is one.
 */
static bool list_unsaved_mounts(struct tool_call *call, const char *consequence)
{
	size_t length_before = call->answer.text->len;
	const GArray *mounts = call->server->config->mounts;
	for (unsigned i = 0; i < mounts->len; i++)
		if (g_array_index(mounts, struct host_mount, i).writable)
			answer_line(&call->answer, "%s is a real folder of the user's, and %s.",
				    g_array_index(mounts, struct host_mount, i).target, consequence);
	const json_t *volumes = call->use.view.spec->volumes;
	for (size_t i = 0; i < json_array_size(volumes); i++)
		if (!json_is_true(json_object_get(json_array_get(volumes, i), "read_only")))
			answer_line(&call->answer, "%s is a volume, and %s.",
				    field_text(json_array_get(volumes, i), "path"), consequence);
	return call->answer.text->len > length_before;
}

static void show_checkpoint(struct answer *answer, const json_t *checkpoint)
{
	answer->structured = json_pack("{ss ss}", "name", checkpoint_label(checkpoint), "snapshot",
				       field_text(checkpoint, "id"));
}

int tool_checkpoint(struct tool_call *call, struct error *error)
{
	/* A model that took its whole workspace to be safe might destroy the user's files. */
	if (!call_flag(call, "own_files_only") &&
	    list_unsaved_mounts(call, "a rollback cannot undo changes there"))
		return fail(error, ERROR_CONFLICT,
			    "nothing was saved. Protect those files with git or a copy. To save only the "
			    "sandbox's own files, such as installed packages, pass `own_files_only: true`");
	struct checkpoint_owner owner = owner_of(call);
	g_autoptr(json_t) checkpoint = checkpoint_create(&owner, call_string(call, "name"), error);
	if (!checkpoint)
		return -1;
	answer_line(&call->answer, "Saved checkpoint %s: files only, not variables or processes.",
		    checkpoint_label(checkpoint));
	list_unsaved_mounts(call, "was NOT saved");
	if (project_lock_has_others(call->server->project_lock))
		answer_line(
			&call->answer,
			"Another client is using these files, so a rollback will be refused until it has ended.");
	show_checkpoint(&call->answer, checkpoint);

	g_autoptr(json_t) dropped = checkpoints_drop_oldest(&owner, error);
	for (size_t i = 0; i < json_array_size(dropped); i++)
		answer_line(&call->answer, "Checkpoint %s was dropped: only the last %d are kept.",
			    checkpoint_label(json_array_get(dropped, i)), CHECKPOINTS_KEPT);
	return dropped ? 0 : -1;
}

static int refuse_if_others_worked(const struct tool_call *call, const json_t *checkpoint,
				   struct error *error)
{
	if (!mcp_session_table_others_have_worked(call->server->sessions, call->session,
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
	struct checkpoint_owner owner = owner_of(call);
	g_autoptr(json_t) checkpoint = checkpoint_find(&owner, call_string(call, "name"), error);
	if (!checkpoint)
		return -1;
	if (job_owners_refuse_others(call, error) < 0 ||
	    refuse_if_others_worked(call, checkpoint, error) < 0 ||
	    project_lock_exclude(call->server->project_lock, error) < 0)
		return fail_context(error, "nothing was rolled back");
	int status = sandbox_roll_back(call->use.sandbox, field_text(checkpoint, "id"), error);
	project_lock_share(call->server->project_lock);
	if (status < 0 || call_renew_use(call, error) < 0)
		return -1;
	/* The caller asked for this loss of state, so the next call needs no notice of it. */
	sandbox_use_take_notice(&call->use);
	answer_line(
		&call->answer,
		"The sandbox's own files are as at checkpoint %s. Variables, shells and jobs are gone; servers were started again.",
		checkpoint_label(checkpoint));
	list_unsaved_mounts(call, "was NOT rolled back");
	show_checkpoint(&call->answer, checkpoint);
	return 0;
}
