#include "sandbox/snapshots/snapshots.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "engine/supply/provision.h"
#include "sandbox/core/internal.h"
#include "sandbox/core/saved_contexts.h"
#include "sandbox/services/services.h"
#include "util/log.h"
#include "util/tokens.h"

/* Takes over @record, and returns it as callers see it. */
static json_t *present(json_t *record)
{
	json_object_set_new(record, "created_at", time_to_json(row_number(record, "created_us")));
	json_object_set_new(record, "used_at", time_to_json(row_number(record, "used_us")));
	static const char *const own[] = { "format", "tenant", "created_us", "used_us", "contexts" };
	for (size_t i = 0; i < LENGTH(own); i++)
		json_object_del(record, own[i]);
	return record;
}

int sandbox_capture(struct sandbox *sandbox, struct draft *draft, const char *inner, struct error *error)
{
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	cleanup_cancellation struct cancellation cancellation = { 0 };
	if (cancellation_begin(&cancellation, sandbox, error) < 0 ||
	    draft_open(draft, sandbox->registry->engine, error) < 0)
		return -1;
	g_autofree char *folder = sandbox_folder(sandbox);
	cleanup_fd int folder_fd = open(folder, O_DIRECTORY | O_CLOEXEC);
	if (folder_fd < 0)
		return fail_errno(error, "open the files of sandbox %s", sandbox->id);

	bool running = sandbox->record.state == SANDBOX_RUNNING;
	if (running)
		life_save_remote_files(sandbox);
	if (running && life_freeze(sandbox, error) < 0)
		return -1;
	int status = draft_fill(draft, inner, folder_fd, sandbox->record.spec->limits.disk_bytes,
				cancellation.fd, error);
	if (running)
		box_thaw(&sandbox->frost);
	sandbox_touch(sandbox);
	return status < 0 ? cancellation_explain(&cancellation, error) : 0;
}

static json_t *record_of(struct sandbox *sandbox, const struct snapshot_order *order, uint64_t bytes)
{
	g_autofree char *id = registry_new_id(sandbox->registry, 's');
	g_autoptr(json_t) source = sandbox_to_json(sandbox);
	int64_t timeout_ms = order->idle_timeout_ms;
	if (timeout_ms == SNAPSHOT_USUAL_TIMEOUT)
		timeout_ms = order->name ? 0 : SNAPSHOT_WEEK_MS;
	/* clang-format off */
	return json_pack("{ss ss? sI ss sO sI sO sO sO so}",
		"id", id,
		"name", order->name,
		"tenant", (json_int_t)sandbox->tenant,
		"sandbox", sandbox->id,
		"image", json_object_get(source, "image"),
		"size_bytes", (json_int_t)bytes,
		"memory_mb", json_object_get(source, "memory_mb"),
		"disk_mb", json_object_get(source, "disk_mb"),
		"cpus", json_object_get(source, "cpus"),
		"idle_timeout", timeout_ms % 1000 ? json_real((double)timeout_ms / 1000)
						  : json_integer(timeout_ms / 1000));
	/* clang-format on */
}

void snapshots_set_quota(struct registry *registry, uint64_t bytes)
{
	registry->snapshot_quota_bytes = bytes;
}

json_t *snapshot_create(struct sandbox *sandbox, const struct snapshot_order *order, struct error *error)
{
	cleanup_draft struct draft draft = { 0 };
	if (shelf_check_name(sandbox->registry->engine, &snapshot_shelf, sandbox->tenant, order->name,
			     order->replace, error) < 0 ||
	    sandbox_capture(sandbox, &draft, SHELVED_FILES, error) < 0)
		return NULL;
	json_t *contexts = roster_load(sandbox, error);
	if (!contexts)
		return NULL;
	g_autoptr(json_t) record = record_of(sandbox, order, draft.bytes);
	json_object_set_new(record, "contexts", contexts);
	if (shelf_add(&draft, &snapshot_shelf, record, order->replace,
		      sandbox->registry->snapshot_quota_bytes, error) < 0)
		return NULL;
	log_info("snapshot_created", log_text("snapshot", row_text(record, "id")),
		 log_text("sandbox", sandbox->id), log_number("bytes", (int64_t)draft.bytes));
	return present(g_steal_pointer(&record));
}

json_t *snapshot_describe(struct registry *registry, uint64_t tenant, const char *snapshot,
			  struct error *error)
{
	cleanup_shelved struct shelved held = { 0 };
	if (shelf_take(registry->engine, &snapshot_shelf, tenant, snapshot, &held, error) < 0)
		return NULL;
	return present(json_incref(held.record));
}

json_t *snapshots_list(struct registry *registry, uint64_t tenant, struct error *error)
{
	json_t *records = shelf_list(registry->engine, &snapshot_shelf, tenant, error);
	for (size_t i = 0; i < json_array_size(records); i++)
		present(json_array_get(records, i));
	return records;
}

int snapshot_delete(struct registry *registry, uint64_t tenant, const char *snapshot, struct error *error)
{
	cleanup_shelved struct shelved held = { 0 };
	if (shelf_take(registry->engine, &snapshot_shelf, tenant, snapshot, &held, error) < 0 ||
	    shelved_remove(&held, error) < 0)
		return -1;
	log_info("snapshot_deleted", log_text("snapshot", shelved_text(&held, "id")));
	return 0;
}

struct sandbox *sandbox_fork(struct sandbox *source, const char *name, json_t *changes, struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_status(source).spec;
	if (changes && spec_read_changes(source, &spec, changes, error) < 0)
		return NULL;
	g_clear_pointer(&spec.snapshot, g_free);
	struct sandbox_order order = { source->tenant, &spec, name, .source = source };
	return registry_create(source->registry, &order, NULL, error);
}

/* *@before becomes a visit to the life that this ends, if there was one. */
static int swap_files(struct sandbox *sandbox, const struct draft *draft, const json_t *roster,
		      struct visit *before, struct error *error)
{
	cleanup_life struct life *ended = NULL;
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);

	/* First, so that a failure changes nothing. A live box keeps the old files mounted until it ends. */
	g_autofree char *folder = sandbox_folder(sandbox);
	if (renameat2(AT_FDCWD, draft->path, AT_FDCWD, folder, RENAME_EXCHANGE) < 0)
		return fail_errno(error, "replace the files of sandbox %s", sandbox->id);
	if (sandbox->life)
		*before = life_visit(sandbox);
	ended = life_end(sandbox, LOSS_ROLLBACK);
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->loss = LOSS_ROLLBACK; /* even if it had no box to end */
	g_mutex_unlock(&sandbox->registry->lock);
	/* The files have changed by now, and the notice says what a full disk keeps from being stored. */
	roster_inherit(sandbox, roster, &(struct error){ 0 });
	log_info("sandbox_rolled_back", log_text("sandbox", sandbox->id));
	if (sandbox->record.state != SANDBOX_STOPPED &&
	    (sandbox_resume_in_turn(sandbox, error) < 0 || life_begin_again(sandbox, error) < 0))
		return fail_context(error, "the files were rolled back, but the sandbox did not start again");
	return 0;
}

/* The sandbox runs on during the copy, and is untouched if that fails. */
static int copy_snapshot(struct sandbox *sandbox, const char *snapshot, struct draft *draft,
			 struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	cleanup_cancellation struct cancellation cancellation = { 0 };
	if (cancellation_begin(&cancellation, sandbox, error) < 0)
		return -1;
	if (provision_files(sandbox->registry->engine, sandbox->tenant, &spec, snapshot, cancellation.fd,
			    draft, error) < 0)
		return cancellation_explain(&cancellation, error);
	/* Otherwise a power cut could keep the swap and lose the copy, leaving neither set of files. */
	return syncfs(draft->fd) < 0 ? fail_errno(error, "flush the snapshot's copy") : 0;
}

int sandbox_roll_back(struct sandbox *sandbox, const char *snapshot, struct error *error)
{
	cleanup_draft struct draft draft = { 0 };
	g_autoptr(json_t) roster = roster_of_snapshot(sandbox, snapshot, error);
	if (!roster || copy_snapshot(sandbox, snapshot, &draft, error) < 0)
		return -1;
	cleanup_visit struct visit before = { 0 };
	cleanup_visit struct visit after = { 0 };
	if (swap_files(sandbox, &draft, roster, &before, error) < 0)
		return -1;
	if (before.sandbox && visit_begin(&after, sandbox, &(struct error){ 0 }) == 0)
		services_carry_over(&before, &after, &after.life->trail);
	return 0;
}
