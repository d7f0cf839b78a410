/* Making a sandbox, or finding the one that an order's name or idempotency key already stands for. */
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

static char *digest_of(const struct sandbox_params *order)
{
	g_autoptr(json_t) whole = json_pack("[s? o]", order->name, sandbox_spec_to_json(order->spec));
	cleanup_free char *text = json_dumps(whole, JSON_COMPACT | JSON_SORT_KEYS);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

static bool same(const char *a, const char *b)
{
	return a && b && g_str_equal(a, b);
}

static gboolean is_rival(const void *a, const void *b)
{
	const struct sandbox_params *one = a;
	const struct sandbox_params *other = b;
	return one->tenant == other->tenant &&
	       (same(one->name, other->name) || same(one->idempotency_key, other->idempotency_key));
}

/* Orders that share a name or a key go one at a time. */
static void claim(struct registry *registry, const struct sandbox_params *order)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (g_ptr_array_find_with_equal_func(registry->claims, order, is_rival, NULL))
		g_cond_wait(&registry->changed, &registry->lock);
	g_ptr_array_add(registry->claims, (void *)order);
}

static void give_up_claim(struct registry *registry, const struct sandbox_params *order)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	g_ptr_array_remove_fast(registry->claims, (void *)order);
	g_cond_broadcast(&registry->changed);
}

static int find_repeat(struct registry *registry, const struct sandbox_params *order, struct sandbox **found,
		       struct error *error)
{
	g_autoptr(GPtrArray) all =
		registry_list(registry, &(struct sandbox_query){ .tenant = order->tenant }, NULL);
	for (unsigned i = 0; i < all->len; i++) {
		struct sandbox *sandbox = all->pdata[i];
		if (!same(sandbox->idempotency_key, order->idempotency_key))
			continue;
		g_autofree char *digest = digest_of(order);
		if (!same(sandbox->order_digest, digest))
			return fail(error, ERROR_CONFLICT,
				    "this idempotency key made sandbox %s, from a different request",
				    sandbox->id);
		*found = sandbox_ref(sandbox);
		break;
	}
	return 0;
}

static int find_namesake(struct registry *registry, const struct sandbox_params *order,
			 struct sandbox **found, struct error *error)
{
	cleanup_sandbox struct sandbox *sandbox =
		registry_find_named(registry, order->tenant, order->name, error);
	if (!sandbox)
		return 0;
	if (!order->reuse_named)
		return fail(error, ERROR_CONFLICT, "sandbox %s is already named \"%s\"", sandbox->id,
			    order->name);
	if (sandbox_start(sandbox, error) < 0)
		return error->kind == ERROR_NOT_FOUND ? 0 : -1;
	*found = g_steal_pointer(&sandbox);
	return 0;
}

static struct sandbox *describe(struct registry *registry, const struct sandbox_params *order,
				const struct sandbox_spec *settled)
{
	struct sandbox *sandbox = sandbox_new(registry, settled);
	/* Not x, or YAML and JavaScript would read the id as a number. */
	g_autofree char *id = registry_new_id(registry, 'k');
	g_strlcpy(sandbox->id, registry->shared_id[0] ? registry->shared_id : id, sizeof(sandbox->id));
	sandbox->tenant = order->tenant;
	sandbox->name = g_strdup(order->name);
	sandbox->idempotency_key = g_strdup(order->idempotency_key);
	sandbox->order_digest = order->idempotency_key ? digest_of(order) : NULL;
	sandbox->record.state = SANDBOX_RUNNING;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	sandbox->active_us = g_get_real_time();
	registry->last_created_us = MAX(sandbox->active_us, registry->last_created_us + 1);
	sandbox->created_us = registry->last_created_us;
	if (order->spec->lifetime_ms)
		sandbox->record.expires_us = sandbox->active_us + order->spec->lifetime_ms * 1000;
	return sandbox;
}

static void sandbox_tell_files_only(struct sandbox *copy)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&copy->registry->lock);
	copy->loss = LOSS_COPY;
}

/* A fork, or a sandbox made from a snapshot, begins as if its original had just been stopped. */
static int note_uncopied_state(struct sandbox *sandbox, struct sandbox *source, struct error *error)
{
	g_autoptr(json_t) roster =
		source ? saved_contexts_load(source, error)
		       : saved_contexts_of_snapshot(sandbox, sandbox->record.spec->snapshot, error);
	sandbox->has_lived = true;
	sandbox_tell_files_only(sandbox);
	return roster ? saved_contexts_inherit(sandbox, roster, error) : -1;
}

static int build(struct sandbox *sandbox, struct sandbox *source, struct error *error)
{
	cleanup_staging_dir struct staging_dir files = { 0 };
	if (source && (sandbox_capture(source, &files, ".", error) < 0 ||
		       provision_check_room(sandbox->record.spec, files.bytes, error) < 0))
		return -1;
	cleanup_turn struct sandbox *turn = turn_take(sandbox);
	/* Files that a crash left without a record would never be cleared. */
	if ((source || sandbox->record.spec->snapshot) &&
	    (record_write(sandbox, &sandbox->record, error) < 0 ||
	     note_uncopied_state(sandbox, source, error) < 0))
		return -1;
	if (instance_begin_new(sandbox, source ? &files : NULL, error) < 0)
		return -1;
	return record_write(sandbox, &sandbox->record, error);
}

static struct sandbox *create(struct registry *registry, const struct sandbox_params *order,
			      struct error *error)
{
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(order->spec);
	if (provision_resolve(registry->engine, order->tenant, &spec, error) < 0 ||
	    spec_check_room(&spec, NULL, error) < 0 || capacity_take(registry, error) < 0)
		return NULL;
	if (!order->source)
		provision_workdir(registry->engine, order->tenant, &spec);
	cleanup_sandbox struct sandbox *sandbox = describe(registry, order, &spec);
	if (build(sandbox, order->source, error) < 0) {
		struct backend *backend = registry->engine->backend;
		instance_unref(instance_end(sandbox, LOSS_NONE));
		if (!registry->shared_id[0])
			backend->ops->forget(backend, sandbox->id, &(struct error){ 0 });
		record_erase(registry, sandbox->id, &(struct error){ 0 });
		capacity_release(registry);
		return NULL;
	}
	log_info("sandbox_created", log_text("sandbox", sandbox->id),
		 log_number("tenant", (int64_t)order->tenant));

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	registry_insert(registry, sandbox);
	registry->counts.created++;
	return g_steal_pointer(&sandbox);
}

struct sandbox *registry_create(struct registry *registry, const struct sandbox_params *order, bool *created,
				struct error *error)
{
	if (network_check(registry->engine->network, order->spec, error) < 0 ||
	    ceilings_check(registry, &order->spec->limits, NULL, error) < 0 ||
	    check_name("`name`", order->name, error) < 0 ||
	    check_name("the idempotency key", order->idempotency_key, error) < 0)
		return NULL;

	claim(registry, order);
	struct sandbox *sandbox = NULL;
	int status = order->idempotency_key ? find_repeat(registry, order, &sandbox, error) : 0;
	if (status == 0 && !sandbox && order->name)
		status = find_namesake(registry, order, &sandbox, error);
	if (created)
		*created = !sandbox;
	if (status == 0 && !sandbox)
		sandbox = create(registry, order, error);
	give_up_claim(registry, order);
	return sandbox;
}
