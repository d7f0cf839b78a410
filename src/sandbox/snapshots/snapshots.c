#include "sandbox/snapshots/snapshots.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/state_dir.h"
#include "engine/supply/provision.h"
#include "sandbox/core/saved_contexts.h"
#include "sandbox/core/state.h"
#include "sandbox/services/services.h"
#include "util/log.h"
#include "util/tokens.h"

/* Takes over @record, and returns it as callers see it. */
static json_t *record_to_public(json_t *record)
{
	json_object_set_new(record, "created_at", time_to_json(row_number(record, "created_us")));
	json_object_set_new(record, "used_at", time_to_json(row_number(record, "used_us")));
	static const char *const own[] = { "format", "tenant", "created_us", "used_us", "contexts" };
	for (size_t i = 0; i < LENGTH(own); i++)
		json_object_del(record, own[i]);
	return record;
}

static json_t *new_record(struct sandbox *sandbox, const struct snapshot_params *params, uint64_t bytes)
{
	g_autofree char *id = registry_new_id(sandbox->registry, 's');
	g_autoptr(json_t) source = sandbox_to_json(sandbox);
	int64_t timeout_ms = params->idle_timeout_ms;
	if (timeout_ms == SNAPSHOT_USUAL_TIMEOUT)
		timeout_ms = params->name ? 0 : SNAPSHOT_WEEK_MS;
	/* clang-format off */
	return json_pack("{ss ss? sI ss sO sI sO sO sO so}",
		"id", id,
		"name", params->name,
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

json_t *snapshot_create(struct sandbox *sandbox, const struct snapshot_params *params, struct error *error)
{
	cleanup_staging_dir struct staging_dir staging = { 0 };
	if (folder_store_check_name(sandbox->registry->engine, &snapshot_store, sandbox->tenant, params->name,
				    params->replace, error) < 0 ||
	    sandbox_copy_files(sandbox, &staging, STORED_FILES, error) < 0)
		return NULL;
	json_t *contexts = saved_contexts_load(sandbox, error);
	if (!contexts)
		return NULL;
	g_autoptr(json_t) record = new_record(sandbox, params, staging.bytes);
	json_object_set_new(record, "contexts", contexts);
	if (folder_store_add(&staging, &snapshot_store, record, params->replace,
			     sandbox->registry->snapshot_quota_bytes, error) < 0)
		return NULL;
	log_info("snapshot_created", log_text("snapshot", row_text(record, "id")),
		 log_text("sandbox", sandbox->id), log_number("bytes", (int64_t)staging.bytes));
	return record_to_public(g_steal_pointer(&record));
}

json_t *snapshot_describe(struct registry *registry, uint64_t tenant, const char *snapshot,
			  struct error *error)
{
	cleanup_stored_folder struct stored_folder held = { 0 };
	if (folder_store_take(registry->engine, &snapshot_store, tenant, snapshot, &held, error) < 0)
		return NULL;
	return record_to_public(json_incref(held.record));
}

json_t *snapshots_list(struct registry *registry, uint64_t tenant, struct error *error)
{
	json_t *records = folder_store_list(registry->engine, &snapshot_store, tenant, error);
	for (size_t i = 0; i < json_array_size(records); i++)
		record_to_public(json_array_get(records, i));
	return records;
}

int snapshot_delete(struct registry *registry, uint64_t tenant, const char *snapshot, struct error *error)
{
	cleanup_stored_folder struct stored_folder held = { 0 };
	if (folder_store_take(registry->engine, &snapshot_store, tenant, snapshot, &held, error) < 0 ||
	    stored_folder_remove(&held, error) < 0)
		return -1;
	log_info("snapshot_deleted", log_text("snapshot", stored_folder_text(&held, "id")));
	return 0;
}

struct sandbox *sandbox_fork(struct sandbox *source, const char *name, json_t *changes, struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_status(source).spec;
	if (changes && spec_read_changes(source, &spec, changes, error) < 0)
		return NULL;
	g_clear_pointer(&spec.snapshot, g_free);
	struct sandbox_params params = { source->tenant, &spec, name, .source = source };
	return registry_create(source->registry, &params, NULL, error);
}

/* *@before becomes a use of the instance that this ends, if there was one. */
static int swap_files(struct sandbox *sandbox, const struct staging_dir *staging, const json_t *saved,
		      struct sandbox_use *before, struct error *error)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	if (sandbox->record.state == SANDBOX_DELETED)
		return fail_no_sandbox(sandbox->id, error);

	/*
	 * Swap first, so that a failure changes nothing. A live box keeps the old files mounted until it
	 * ends.
	 */
	g_autofree char *folder = sandbox_folder(sandbox);
	if (renameat2(AT_FDCWD, staging->path, AT_FDCWD, folder, RENAME_EXCHANGE) < 0)
		return fail_errno(error, "replace the files of sandbox %s", sandbox->id);
	if (sandbox->instance)
		*before = instance_use(sandbox);
	ended = instance_end(sandbox, LOSS_ROLLBACK);
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->loss = LOSS_ROLLBACK; /* even if it had no box to end */
	g_mutex_unlock(&sandbox->registry->lock);
	/*
	 * The files have changed by now, so go on even if a full disk fails this. The notice still tells of
	 * the loss.
	 */
	saved_contexts_inherit(sandbox, saved, &(struct error){ 0 });
	log_info("sandbox_rolled_back", log_text("sandbox", sandbox->id));
	if (sandbox->record.state != SANDBOX_STOPPED &&
	    (sandbox_resume_locked(sandbox, error) < 0 || instance_begin_again(sandbox, error) < 0))
		return fail_context(error, "the files were rolled back, but the sandbox did not start again");
	return 0;
}

/* The sandbox runs on during the copy, and is untouched if that fails. */
static int copy_snapshot(struct sandbox *sandbox, const char *snapshot, struct staging_dir *staging,
			 struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_status(sandbox).spec;
	cleanup_cancellation struct cancellation cancellation = { 0 };
	if (cancellation_begin(&cancellation, sandbox, error) < 0)
		return -1;
	if (provision_files(sandbox->registry->engine, sandbox->tenant, &spec, snapshot, cancellation.fd,
			    staging, error) < 0)
		return cancellation_explain(&cancellation, error);
	/* Otherwise a power cut could keep the swap and lose the copy, leaving neither set of files. */
	return syncfs(staging->fd) < 0 ? fail_errno(error, "flush the snapshot's copy") : 0;
}

int sandbox_roll_back(struct sandbox *sandbox, const char *snapshot, struct error *error)
{
	cleanup_staging_dir struct staging_dir staging = { 0 };
	g_autoptr(json_t) saved = saved_contexts_of_snapshot(sandbox, snapshot, error);
	if (!saved || copy_snapshot(sandbox, snapshot, &staging, error) < 0)
		return -1;
	cleanup_sandbox_use struct sandbox_use before = { 0 };
	cleanup_sandbox_use struct sandbox_use after = { 0 };
	if (swap_files(sandbox, &staging, saved, &before, error) < 0)
		return -1;
	if (before.sandbox && sandbox_use_begin(&after, sandbox, &(struct error){ 0 }) == 0)
		services_carry_over(&before, &after, &after.instance->attempts);
	return 0;
}
