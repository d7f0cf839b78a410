/* Making a sandbox, or finding the one that already has the name or idempotency key that was asked for. */
#include <string.h>

#include "base/cleanup.h"
#include "engine/supply/provision.h"
#include "sandbox/core/saved_contexts.h"
#include "sandbox/core/shared_specs.h"
#include "sandbox/core/state.h"
#include "util/log.h"

enum {
	MAX_NAME_BYTES = 255,
};

static int check_name(const char *what, const char *text, struct error *error)
{
	if (text && (!text[0] || strlen(text) > MAX_NAME_BYTES || !g_utf8_validate(text, -1, NULL)))
		return fail(error, ERROR_INVALID, "%s must be 1 to %d bytes of UTF-8", what, MAX_NAME_BYTES);
	return 0;
}

static char *digest_params(const struct sandbox_params *params)
{
	g_autoptr(json_t) whole = json_pack("[s? o]", params->name, sandbox_spec_to_json(params->spec));
	cleanup_free char *text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

static bool same_text(const char *a, const char *b)
{
	return a && b && g_str_equal(a, b);
}

static gboolean shares_name_or_key(const void *a, const void *b)
{
	const struct sandbox_params *one = a;
	const struct sandbox_params *other = b;
	return one->tenant == other->tenant &&
	       (same_text(one->name, other->name) || same_text(one->idempotency_key, other->idempotency_key));
}

/* Creates that share a name or an idempotency key go one at a time. */
static void claim_name_and_key(struct registry *registry, const struct sandbox_params *params)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (g_ptr_array_find_with_equal_func(registry->claims, params, shares_name_or_key, NULL))
		g_cond_wait(&registry->changed, &registry->lock);
	g_ptr_array_add(registry->claims, (void *)params);
}

static void release_claim(struct registry *registry, const struct sandbox_params *params)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	g_ptr_array_remove_fast(registry->claims, (void *)params);
	g_cond_broadcast(&registry->changed);
}

static int find_by_idempotency_key(struct registry *registry, const struct sandbox_params *params,
				   struct sandbox **found, struct error *error)
{
	g_autoptr(GPtrArray) all =
		registry_list(registry, &(struct sandbox_query){ .tenant = params->tenant }, NULL);
	for (unsigned i = 0; i < all->len; i++) {
		struct sandbox *sandbox = all->pdata[i];
		if (!same_text(sandbox->idempotency_key, params->idempotency_key))
			continue;
		g_autofree char *digest = digest_params(params);
		if (!same_text(sandbox->params_digest, digest))
			return fail(error, ERROR_CONFLICT,
				    "this idempotency key made sandbox %s, from a different request",
				    sandbox->id);
		*found = sandbox_ref(sandbox);
		break;
	}
	return 0;
}

static int find_by_name(struct registry *registry, const struct sandbox_params *params,
			struct sandbox **found, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox =
		registry_find_named(registry, params->tenant, params->name, error);
	if (!sandbox)
		return 0;
	if (!params->reuse_named)
		return fail(error, ERROR_CONFLICT, "sandbox %s is already named \"%s\"", sandbox->id,
			    params->name);
	if (sandbox_start(sandbox, error) < 0)
		return error->kind == ERROR_NOT_FOUND ? 0 : -1;
	*found = g_steal_pointer(&sandbox);
	return 0;
}

static struct sandbox *new_from_params(struct registry *registry, const struct sandbox_params *params,
				       const struct sandbox_spec *resolved)
{
	struct sandbox *sandbox = sandbox_new(registry, resolved);
	/* The id's letter must not be x, or YAML and JavaScript would read the id as a hexadecimal number. */
	g_autofree char *id = registry_new_id(registry, 'k');
	g_strlcpy(sandbox->id, registry->shared_id[0] ? registry->shared_id : id, sizeof(sandbox->id));
	sandbox->tenant = params->tenant;
	sandbox->name = g_strdup(params->name);
	sandbox->idempotency_key = g_strdup(params->idempotency_key);
	sandbox->params_digest = params->idempotency_key ? digest_params(params) : NULL;
	sandbox->record.state = SANDBOX_RUNNING;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	sandbox->active_us = g_get_real_time();
	registry->last_created_us = MAX(sandbox->active_us, registry->last_created_us + 1);
	sandbox->created_us = registry->last_created_us;
	if (params->spec->lifetime_ms)
		sandbox->record.expires_us = sandbox->active_us + params->spec->lifetime_ms * 1000;
	return sandbox;
}

/* So that the first run's `notice` says that only files were copied. */
static void set_copy_loss(struct sandbox *copy)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&copy->registry->lock);
	copy->loss = LOSS_COPY;
}

/* A fork, or a sandbox made from a snapshot, begins as if its original had just been stopped. */
static int note_uncopied_state(struct sandbox *sandbox, struct sandbox *source, struct error *error)
{
	g_autoptr(json_t) saved =
		source ? saved_contexts_load(source, error)
		       : saved_contexts_of_snapshot(sandbox, sandbox->record.spec->snapshot, error);
	sandbox->had_instance = true;
	set_copy_loss(sandbox);
	return saved ? saved_contexts_inherit(sandbox, saved, error) : -1;
}

static int build_and_store(struct sandbox *sandbox, struct sandbox *source, struct error *error)
{
	cleanup_staging_dir struct staging_dir files = { 0 };
	if (source && (sandbox_copy_files(source, &files, ".", error) < 0 ||
		       provision_check_room(sandbox->record.spec, files.bytes, error) < 0))
		return -1;
	cleanup_operation_lock struct sandbox *held = operation_lock_take(sandbox);
	/*
	 * Store the record before copied files are moved in: files that a crash left without a record are
	 * never cleared.
	 */
	if ((source || sandbox->record.spec->snapshot) &&
	    (record_write(sandbox, &sandbox->record, error) < 0 ||
	     note_uncopied_state(sandbox, source, error) < 0))
		return -1;
	if (instance_begin_new(sandbox, source ? &files : NULL, error) < 0)
		return -1;
	return record_write(sandbox, &sandbox->record, error);
}

static struct sandbox *create_sandbox(struct registry *registry, const struct sandbox_params *params,
				      struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(params->spec);
	if (provision_resolve(registry->engine, params->tenant, &spec, error) < 0 ||
	    spec_check_memory(&spec, NULL, error) < 0 || capacity_take(registry, error) < 0)
		return NULL;
	if (!params->source)
		provision_workdir(registry->engine, params->tenant, &spec);
	cleanup_sandbox struct sandbox *sandbox = new_from_params(registry, params, &spec);
	if (build_and_store(sandbox, params->source, error) < 0) {
		struct backend *backend = registry->engine->backend;
		instance_unref(instance_end(sandbox, LOSS_NONE));
		if (!registry->shared_id[0])
			backend->ops->forget(backend, sandbox->id, &(struct error){ 0 });
		record_erase(registry, sandbox->id, &(struct error){ 0 });
		capacity_release(registry);
		return NULL;
	}
	log_info("sandbox_created", log_text("sandbox", sandbox->id),
		 log_number("tenant", (int64_t)params->tenant));

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry_insert(registry, sandbox);
	registry->counts.created++;
	return g_steal_pointer(&sandbox);
}

struct sandbox *registry_create(struct registry *registry, const struct sandbox_params *params, bool *created,
				struct error *error)
{
	if (network_check(registry->engine->network, params->spec, error) < 0 ||
	    ceilings_check(registry, &params->spec->limits, NULL, error) < 0 ||
	    check_name("`name`", params->name, error) < 0 ||
	    check_name("the idempotency key", params->idempotency_key, error) < 0)
		return NULL;

	claim_name_and_key(registry, params);
	struct sandbox *sandbox = NULL;
	int status = params->idempotency_key ? find_by_idempotency_key(registry, params, &sandbox, error) : 0;
	if (status == 0 && !sandbox && params->name)
		status = find_by_name(registry, params, &sandbox, error);
	if (created)
		*created = !sandbox;
	if (status == 0 && !sandbox)
		sandbox = create_sandbox(registry, params, error);
	release_claim(registry, params);
	return sandbox;
}
