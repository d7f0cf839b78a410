/* Opening and closing the registry, and finding the sandboxes in it. */
#include "sandbox/core/state.h"
#include "util/thread.h"
#include "util/tokens.h"

enum {
	CLOSE_TIMEOUT_US = 10 * G_USEC_PER_SEC,
	CLOSERS = 32,
	ID_RANDOM_DIGITS = 18,
};

static int by_time(const void *a, const void *b, void *unused)
{
	(void)unused;
	return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

struct registry *registry_open(struct engine *engine, const struct registry_config *config,
			       struct error *error)
{
	struct registry *registry = g_new(struct registry, 1);
	*registry = (struct registry){
		.engine = engine,
		.defaults = sandbox_spec_copy(config->defaults),
		.ceilings = config->ceilings,
		.server_number = config->server_number,
		.history = history_new(config->history_runs, config->server_number),
		.by_id = g_hash_table_new(g_str_hash, g_str_equal),
		.by_age = g_tree_new_full(by_time, NULL, NULL, (GDestroyNotify)sandbox_unref),
		.claims = g_ptr_array_new(),
		.counts.capacity =
			config->max_sandboxes ? config->max_sandboxes : REGISTRY_DEFAULT_MAX_SANDBOXES,
	};
	g_mutex_init(&registry->lock);
	g_cond_init(&registry->capacity_freed);
	g_cond_init(&registry->changed);
	g_strlcpy(registry->shared_id, config->shared_id ?: "", sizeof(registry->shared_id));
	registry->store = store_open(config->shared_id ? NULL : engine->state_dir, error);
	if (registry->store && (config->shared_id || records_load(registry, error) == 0))
		registry->expiry = expiry_start(registry, error);
	if (registry->expiry)
		return registry;
	registry_close(registry);
	return NULL;
}

static void shut_down_sandbox(struct sandbox *sandbox)
{
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = operation_lock_preempt(sandbox, LOSS_RESTART);
	ended = instance_end(sandbox, LOSS_RESTART);
	/* A failed write loses only the time of the sandbox's last use. */
	if (ended)
		record_write(sandbox, &sandbox->record, &(struct error){ 0 });
}

/* The sandboxes that the closing threads share out among themselves. */
struct closing {
	GPtrArray *sandboxes;
	atomic_uint next;
};

static void *shut_down_sandboxes(void *user)
{
	struct closing *closing = user;
	for (unsigned i; (i = closing->next++) < closing->sandboxes->len;)
		shut_down_sandbox(closing->sandboxes->pdata[i]);
	return NULL;
}

/* Ending a box is mostly waiting for the kernel, which many can do at once. */
void registry_end_boxes(struct registry *registry)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
	g_mutex_lock(&registry->lock);
	registry->closing = true;
	for (GTreeNode *node = g_tree_node_first(registry->by_age); node; node = g_tree_node_next(node))
		g_ptr_array_add(all, sandbox_ref(g_tree_node_value(node)));
	g_mutex_unlock(&registry->lock);

	engine_interrupt(registry->engine);
	threads_run("closer", MIN(all->len, CLOSERS), shut_down_sandboxes, &(struct closing){ all });
	/* This must follow the shutdown of the sandboxes, during which remote boxes send their files. */
	backend_list_cancel_creates(registry->engine);
	/* The expiry threads may have been waiting for a box. */
	g_clear_pointer(&registry->expiry, expiry_stop);
}

static bool wait_for_instances(struct registry *registry)
{
	int64_t deadline_us = g_get_monotonic_time() + CLOSE_TIMEOUT_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (registry->instances > 0 && g_cond_wait_until(&registry->changed, &registry->lock, deadline_us))
		continue;
	return registry->instances == 0;
}

void registry_close(struct registry *registry)
{
	if (!registry)
		return;
	registry_end_boxes(registry);

	/* If a use never ends, the registry is left allocated for the rest of the process. */
	if (!wait_for_instances(registry))
		return;
	store_close(registry->store);
	history_free(registry->history);
	g_hash_table_unref(registry->by_id);
	g_tree_unref(registry->by_age);
	g_ptr_array_unref(registry->claims);
	sandbox_spec_clear(&registry->defaults);
	g_cond_clear(&registry->changed);
	g_cond_clear(&registry->capacity_freed);
	g_mutex_clear(&registry->lock);
	g_free(registry);
}

struct sandbox_spec registry_default_spec(const struct registry *registry)
{
	return sandbox_spec_copy(&registry->defaults);
}

struct engine *registry_engine(const struct registry *registry)
{
	return registry->engine;
}

struct store *registry_store(const struct registry *registry)
{
	return registry->store;
}

struct history *registry_history(const struct registry *registry)
{
	return registry->history;
}

unsigned registry_server_number(const struct registry *registry)
{
	return registry->server_number;
}

char *registry_new_id(const struct registry *registry, char letter)
{
	g_autofree char *prefix = g_strdup_printf("%u%c", registry->server_number, letter);
	return token_new(prefix, ID_RANDOM_DIGITS);
}

/* A sandbox whose lifetime is over is hidden from that moment, before an expiry thread deletes it. */
static bool is_visible(const struct sandbox *sandbox, uint64_t tenant)
{
	bool is_past_lifetime =
		record_has_expired(&sandbox->record) && sandbox->record.spec->on_expiry == EXPIRY_DELETE;
	return (tenant == TENANT_ANY || sandbox->tenant == tenant) && !is_past_lifetime;
}

struct sandbox *registry_find(struct registry *registry, uint64_t tenant, const char *id, struct error *error)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	struct sandbox *sandbox = g_hash_table_lookup(registry->by_id, id);
	if (sandbox && is_visible(sandbox, tenant))
		return sandbox_ref(sandbox);
	fail_no_sandbox(id, error);
	return NULL;
}

struct sandbox *registry_find_named(struct registry *registry, uint64_t tenant, const char *name,
				    struct error *error)
{
	struct sandbox_query query = { .tenant = tenant, .name = name };
	g_autoptr(GPtrArray) found = registry_list(registry, &query, NULL);
	if (found->len > 0)
		return sandbox_ref(found->pdata[0]);
	error_set(error, ERROR_NOT_FOUND, "no sandbox is named \"%.128s\"", name);
	return NULL;
}

static bool matches_query(const struct sandbox *sandbox, const struct sandbox_query *query)
{
	if (!is_visible(sandbox, query->tenant) || (query->state && query->state != sandbox->record.state) ||
	    (query->name && g_strcmp0(query->name, sandbox->name) != 0) ||
	    (query->idempotency_key && g_strcmp0(query->idempotency_key, sandbox->idempotency_key) != 0))
		return false;
	const char *label;
	json_t *value;
	json_object_foreach(query->labels, label, value)
		if (!json_equal(value, json_object_get(sandbox->record.spec->labels, label)))
			return false;
	return true;
}

GPtrArray *registry_list(struct registry *registry, const struct sandbox_query *query, int64_t *next)
{
	GPtrArray *page = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	GTreeNode *node = g_tree_upper_bound(registry->by_age, &query->after);
	int64_t last_us = 0;
	for (; node; node = g_tree_node_next(node)) {
		struct sandbox *sandbox = g_tree_node_value(node);
		if (!matches_query(sandbox, query))
			continue;
		if (query->limit && page->len == query->limit)
			break;
		g_ptr_array_add(page, sandbox_ref(sandbox));
		last_us = sandbox->created_us;
	}
	if (next)
		*next = node ? last_us : 0;
	return page;
}

struct registry_counts registry_count(struct registry *registry)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	struct registry_counts counts = registry->counts;
	for (GTreeNode *node = g_tree_node_first(registry->by_age); node; node = g_tree_node_next(node)) {
		enum sandbox_state state = ((struct sandbox *)g_tree_node_value(node))->record.state;
		counts.running += state == SANDBOX_RUNNING;
		counts.paused += state == SANDBOX_PAUSED;
		counts.stopped += state == SANDBOX_STOPPED;
	}
	return counts;
}
