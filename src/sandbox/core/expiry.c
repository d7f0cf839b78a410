/*
 * Keeping every sandbox's deadlines. They are on the wall clock, which can jump, so one thread polls them. It
 * queues each sandbox that needs attention for a worker, since a guest may take seconds to answer. One worker
 * always runs, and more start when the queue has not emptied within a round. If no more can, the polling
 * thread itself carries out the expiries that need no answer from a guest.
 */
#include "engine/supply/folder_store.h"
#include "sandbox/core/state.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	ROUND_US = 200000,
	STORE_ACTIVITY_US = G_USEC_PER_SEC, /* how stale the stored time of last use may be */
	RETRY_US = 10 * G_USEC_PER_SEC,
	RECLAIM_US = 60 * G_USEC_PER_SEC,
	BUSY_SHARE = 100, /* interpreters that use one part in this many of a core have a thread at work */
	MAX_WORKERS = 128,
};

struct warden {
	struct registry *registry;
	GThread *poller;

	/* Under the registry's lock: */
	GQueue due; /* holds references */
	unsigned workers;
	GCond changed;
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
	return sandbox->instance && sandbox->sampled_us <= sandbox->active_us && has_rested(sandbox, 0.5);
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

static bool has_expired(const struct sandbox *sandbox)
{
	return record_has_expired(&sandbox->record) || has_lain_too_long(sandbox);
}

static bool is_due_for_deletion(const struct sandbox *sandbox)
{
	return has_lain_too_long(sandbox) ||
	       (record_has_expired(&sandbox->record) && sandbox->record.spec->on_expiry == EXPIRY_DELETE);
}

static bool expires_without_guest(const struct sandbox *sandbox)
{
	if (!has_expired(sandbox))
		return false;
	return is_due_for_deletion(sandbox) || !sandbox->instance ||
	       (sandbox->record.spec->on_expiry != EXPIRY_PAUSE && !box_ops(sandbox->instance->box)->settle);
}

/* Short of its deletion, one that is being changed or copied waits for a later round. */
static bool needs_attention(const struct sandbox *sandbox)
{
	return is_due_for_deletion(sandbox) ||
	       (turn_is_free(sandbox) &&
		(has_expired(sandbox) || needs_sample(sandbox) || looks_idle(sandbox) ||
		 has_unstored_activity(sandbox) || instance_should_move(sandbox)));
}

static bool ask(struct sandbox *sandbox, bool (*question)(const struct sandbox *))
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return question(sandbox);
}

/* Asks the guest what is going on, if that bears on the idle timeout. Returns whether the sandbox is idle. */
static bool check_idle(struct sandbox *sandbox)
{
	bool takes_sample = ask(sandbox, needs_sample);
	if (!takes_sample && !ask(sandbox, looks_idle))
		return false;
	cleanup_instance struct instance *instance = instance_ref_present(sandbox);
	if (!instance)
		return !takes_sample;
	struct survey survey = instance_survey(instance);
	if (takes_sample) {
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
		sandbox->sampled_cpu_us = survey.cpu_us;
		sandbox->sampled_us = g_get_real_time();
		return false;
	}
	uint32_t used_us = survey.cpu_us - sandbox->sampled_cpu_us;
	if (!survey.has_work && (int64_t)used_us * BUSY_SHARE <= g_get_real_time() - sandbox->sampled_us)
		return true;
	sandbox_touch(sandbox);
	return false;
}

static int expire(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	log_info("sandbox_expired", log_text("sandbox", sandbox->id));
	if (ask(sandbox, is_due_for_deletion))
		return sandbox_delete_in_turn(sandbox, ended, error);
	if (sandbox->record.state != SANDBOX_RUNNING)
		return sandbox_commit_state(sandbox, sandbox->record.state, error);
	return sandbox->record.spec->on_expiry == EXPIRY_PAUSE ? sandbox_pause_in_turn(sandbox, error)
							       : sandbox_stop_in_turn(sandbox, ended, error);
}

static int enforce_deadlines(struct sandbox *sandbox, struct error *error)
{
	bool is_idle = !ask(sandbox, has_expired) && check_idle(sandbox);
	cleanup_instance struct instance *ended = NULL;
	cleanup_turn struct sandbox *turn =
		ask(sandbox, is_due_for_deletion) ? turn_seize(sandbox, LOSS_DELETE) : turn_try(sandbox);
	if (!turn || sandbox->record.state == SANDBOX_DELETED)
		return 0;
	if (ask(sandbox, has_expired))
		return expire(sandbox, &ended, error);
	/* What its background processes wrote can be saved only now. The next call builds the new box. */
	if (ask(sandbox, instance_should_move)) {
		ended = instance_end(sandbox, LOSS_MOVE);
		return 0;
	}
	if (!is_idle || !ask(sandbox, looks_idle))
		return ask(sandbox, has_unstored_activity) ? record_write(sandbox, &sandbox->record, error)
							   : 0;
	log_info("sandbox_idle", log_text("sandbox", sandbox->id));
	if (sandbox->record.spec->pauses_when_idle)
		return sandbox_pause_in_turn(sandbox, error);
	return sandbox_stop_in_turn(sandbox, &ended, error);
}

/* The rest are called with the registry's lock. This one lets go of it meanwhile, and takes over @sandbox. */
static void handle_sandbox(struct sandbox *sandbox)
{
	struct error error;
	g_mutex_unlock(&sandbox->registry->lock);
	bool failed = enforce_deadlines(sandbox, &error) < 0;
	if (failed)
		log_error("deadline_failed", log_text("sandbox", sandbox->id),
			  log_text("error", error.message));
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->retry_us = failed ? g_get_monotonic_time() + RETRY_US : 0;
	sandbox->in_hand = false;
	sandbox_unref(sandbox);
}

static void *work(void *user)
{
	struct warden *warden = user;
	struct registry *registry = warden->registry;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (!registry->closing && (warden->due.length || warden->workers == 1)) {
		if (warden->due.length)
			handle_sandbox(g_queue_pop_head(&warden->due));
		else
			g_cond_wait(&warden->changed, &registry->lock);
	}
	warden->workers--;
	g_cond_broadcast(&warden->changed);
	return NULL;
}

static int add_worker(struct warden *warden, struct error *error)
{
	if (thread_start_detached("deadlines", work, warden, error) < 0)
		return -1;
	warden->workers++;
	return 0;
}

static int compare_expires_without_guest(const void *sandbox, const void *unused G_GNUC_UNUSED)
{
	return !expires_without_guest(sandbox);
}

/* For those that no worker has reached since the last round. */
static void catch_up(struct warden *warden)
{
	unsigned waiting = warden->due.length;
	while (waiting && warden->workers < MAX_WORKERS && add_worker(warden, &(struct error){ 0 }) == 0)
		waiting--;
	for (GList *link; waiting && !warden->registry->closing &&
			  (link = g_queue_find_custom(&warden->due, NULL, compare_expires_without_guest));) {
		struct sandbox *sandbox = link->data;
		g_queue_delete_link(&warden->due, link);
		handle_sandbox(sandbox);
	}
}

static void queue_due(struct warden *warden)
{
	int64_t now_us = g_get_monotonic_time();
	GTreeNode *node = g_tree_node_first(warden->registry->by_age);
	for (; node; node = g_tree_node_next(node)) {
		struct sandbox *sandbox = g_tree_node_value(node);
		if (sandbox->visits)
			sandbox->active_us = g_get_real_time();
		if (sandbox->in_hand || sandbox->retry_us > now_us || !needs_attention(sandbox))
			continue;
		sandbox->in_hand = true;
		(has_expired(sandbox) ? g_queue_push_head : g_queue_push_tail)(&warden->due,
									       sandbox_ref(sandbox));
	}
	if (warden->due.length)
		g_cond_broadcast(&warden->changed);
}

/* Listing removes the snapshots that have gone unused for too long. */
static void reclaim_snapshots(struct registry *registry)
{
	g_mutex_unlock(&registry->lock);
	json_decref(
		folder_store_list(registry->engine, &snapshot_store, STORE_ANY_TENANT, &(struct error){ 0 }));
	g_mutex_lock(&registry->lock);
}

static void *poll_deadlines(void *user)
{
	struct warden *warden = user;
	struct registry *registry = warden->registry;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	for (int64_t reclaim_us = 0;;) {
		int64_t round_us = g_get_monotonic_time() + ROUND_US;
		while (!registry->closing && g_cond_wait_until(&warden->changed, &registry->lock, round_us))
			continue;
		if (registry->closing)
			return NULL;
		catch_up(warden);
		queue_due(warden);
		if (round_us >= reclaim_us) {
			reclaim_snapshots(registry);
			reclaim_us = round_us + RECLAIM_US;
		}
	}
}

struct warden *expiry_start(struct registry *registry, struct error *error)
{
	struct warden *warden = g_new0(struct warden, 1);
	warden->registry = registry;
	g_cond_init(&warden->changed);
	g_mutex_lock(&registry->lock);
	if (add_worker(warden, error) == 0)
		warden->poller = thread_start("warden", poll_deadlines, warden, error);
	registry->closing = !warden->poller;
	g_mutex_unlock(&registry->lock);
	if (warden->poller)
		return warden;
	expiry_stop(warden);
	return NULL;
}

void expiry_stop(struct warden *warden)
{
	if (!warden)
		return;
	g_mutex_lock(&warden->registry->lock);
	g_cond_broadcast(&warden->changed);
	while (warden->workers)
		g_cond_wait(&warden->changed, &warden->registry->lock);
	g_mutex_unlock(&warden->registry->lock);
	if (warden->poller)
		g_thread_join(warden->poller);
	g_queue_clear_full(&warden->due, (GDestroyNotify)sandbox_unref);
	g_cond_clear(&warden->changed);
	g_free(warden);
}
