/* One thread keeps every sandbox's deadlines. They are on the wall clock, which can jump, so it polls. */
#include "engine/sandbox/internal.h"
#include "engine/shelf.h"
#include "net/log.h"

enum {
	ROUND_US = 200000,
	STORE_ACTIVITY_US = G_USEC_PER_SEC, /* how stale the stored time of last use may be */
	RETRY_US = 10 * G_USEC_PER_SEC,
	RECLAIM_US = 60 * G_USEC_PER_SEC,
	BUSY_SHARE = 100, /* interpreters that use one part in this many of a core have a thread at work */
};

/* Each of these is asked under the registry's lock. */
static bool has_idle_rule(const struct sandbox *sandbox)
{
	return sandbox->record.state == SANDBOX_RUNNING && sandbox->record.spec->idle_timeout_ms;
}

static bool has_rested(const struct sandbox *sandbox, double part_of_timeout)
{
	return has_idle_rule(sandbox) && !sandbox->visits &&
	       (double)(g_get_real_time() - sandbox->active_us) >=
		       (double)sandbox->record.spec->idle_timeout_ms * 1000 * part_of_timeout;
}

static bool looks_idle(const struct sandbox *sandbox)
{
	return has_rested(sandbox, 1);
}

static bool needs_sample(const struct sandbox *sandbox)
{
	return sandbox->life && sandbox->sampled_us <= sandbox->active_us && has_rested(sandbox, 0.5);
}

static bool has_unstored_activity(const struct sandbox *sandbox)
{
	return has_idle_rule(sandbox) && sandbox->active_us - sandbox->stored_active_us >= STORE_ACTIVITY_US;
}

static bool has_lain_too_long(const struct sandbox *sandbox)
{
	int64_t limit_ms = sandbox->record.spec->stopped_lifetime_ms;
	return sandbox->record.state == SANDBOX_STOPPED && limit_ms &&
	       g_get_real_time() - sandbox->active_us >= limit_ms * 1000;
}

static bool ask(struct sandbox *sandbox, bool (*question)(const struct sandbox *))
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return question(sandbox);
}

static void take_sample(struct sandbox *sandbox)
{
	sandbox->sampled_cpu_us = life_survey(sandbox->life).cpu_us;
	sandbox->sampled_us = g_get_real_time();
}

static bool has_work(const struct sandbox *sandbox)
{
	struct survey survey = life_survey(sandbox->life);
	uint32_t used_us = survey.cpu_us - sandbox->sampled_cpu_us;
	return survey.has_work || (int64_t)used_us * BUSY_SHARE > g_get_real_time() - sandbox->sampled_us;
}

static int expire(struct sandbox *sandbox, struct life **ended, struct error *error)
{
	enum expiry action = sandbox->record.spec->on_expiry;
	log_info("sandbox_expired", log_text("sandbox", sandbox->id));
	if (action == EXPIRY_DELETE || ask(sandbox, has_lain_too_long))
		return sandbox_delete_in_turn(sandbox, ended, error);
	if (sandbox->record.state != SANDBOX_RUNNING)
		return sandbox_commit_state(sandbox, sandbox->record.state, error);
	return action == EXPIRY_PAUSE ? sandbox_pause_in_turn(sandbox, error)
				      : sandbox_stop_in_turn(sandbox, ended, error);
}

static int attend(struct sandbox *sandbox, struct life **ended, struct error *error)
{
	if (sandbox->record.state == SANDBOX_DELETED)
		return 0;
	if (ask(sandbox, has_lain_too_long) || record_has_expired(&sandbox->record))
		return expire(sandbox, ended, error);
	if (ask(sandbox, needs_sample)) {
		take_sample(sandbox);
		return 0;
	}
	if (!ask(sandbox, looks_idle))
		return record_write(sandbox, &sandbox->record, error);
	if (sandbox->life && has_work(sandbox)) {
		sandbox_touch(sandbox);
		return 0;
	}
	log_info("sandbox_idle", log_text("sandbox", sandbox->id));
	if (sandbox->record.spec->pauses_when_idle)
		return sandbox_pause_in_turn(sandbox, error);
	return sandbox_stop_in_turn(sandbox, ended, error);
}

static void take_turn(struct sandbox *sandbox)
{
	/* One that is busy being built or ended can wait for the next round. The others need not. */
	if (!g_mutex_trylock(&sandbox->turn))
		return;
	struct error error;
	cleanup_life struct life *ended = NULL;
	if (attend(sandbox, &ended, &error) < 0) {
		log_error("deadline_failed", log_text("sandbox", sandbox->id),
			  log_text("error", error.message));
		sandbox->retry_us = g_get_monotonic_time() + RETRY_US;
	}
	g_mutex_unlock(&sandbox->turn);
}

/*
 * Waits for the next round, and returns those that need attention then; or NULL if the registry is closing.
 */
static GPtrArray *next_round(struct registry *registry)
{
	int64_t round_us = g_get_monotonic_time() + ROUND_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (!registry->closing && g_cond_wait_until(&registry->closed, &registry->lock, round_us))
		continue;
	if (registry->closing)
		return NULL;

	GPtrArray *due = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
	for (GTreeNode *node = g_tree_node_first(registry->by_age); node; node = g_tree_node_next(node)) {
		struct sandbox *sandbox = g_tree_node_value(node);
		if (sandbox->visits)
			sandbox->active_us = g_get_real_time();
		if (sandbox->retry_us < round_us &&
		    (record_has_expired(&sandbox->record) || needs_sample(sandbox) || looks_idle(sandbox) ||
		     has_unstored_activity(sandbox) || has_lain_too_long(sandbox)))
			g_ptr_array_add(due, sandbox_ref(sandbox));
	}
	return due;
}

void *warden_watch(void *user)
{
	struct registry *registry = user;
	int64_t reclaim_us = 0;
	for (GPtrArray *due; (due = next_round(registry)); g_ptr_array_unref(due)) {
		for (unsigned i = 0; i < due->len; i++)
			take_turn(due->pdata[i]);
		if (g_get_monotonic_time() < reclaim_us)
			continue;
		/* Listing removes the snapshots that have gone unused for too long. */
		json_decref(shelf_list(registry->engine, &snapshot_shelf, SHELF_ANY_TENANT,
				       &(struct error){ 0 }));
		reclaim_us = g_get_monotonic_time() + RECLAIM_US;
	}
	return NULL;
}
