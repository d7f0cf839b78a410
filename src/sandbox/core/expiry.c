/*
 * Enforcing every sandbox's lifetime and idle timeout. The deadlines are on the wall clock, which can jump,
 * so one thread polls them. It queues each sandbox that is due for a worker, since a guest may take seconds
 * to answer. One worker always runs, and more start when the queue has not emptied within a round. If no more
 * can start, the polling thread itself carries out the expiries that need no answer from a guest.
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
	BUSY_SHARE = 100, /* interpreters that use 1/N of a core count as busy */
	MAX_WORKERS = 128,
};

struct expiry_threads {
	struct registry *registry;
	GThread *poller;

	/* Under the registry's lock: */
	GQueue due; /* holds references */
	unsigned workers;
	GCond changed;
};

/* Call the predicates below with the registry's lock held, or through test_with_lock. */
static bool has_idle_timeout(const struct sandbox *sandbox)
{
	return sandbox->record.state == SANDBOX_RUNNING && sandbox->record.spec->idle_timeout_ms;
}

static bool has_been_unused_for(const struct sandbox *sandbox, double part_of_timeout)
{
	return has_idle_timeout(sandbox) && !sandbox->uses &&
	       (double)(g_get_real_time() - sandbox->active_us) >=
		       (double)sandbox->record.spec->idle_timeout_ms * 1000 * part_of_timeout;
}

static bool looks_idle(const struct sandbox *sandbox)
{
	return has_been_unused_for(sandbox, 1);
}

static bool needs_sample(const struct sandbox *sandbox)
{
	return sandbox->instance && sandbox->sampled_us <= sandbox->active_us &&
	       has_been_unused_for(sandbox, 0.5);
}

static bool has_unstored_activity(const struct sandbox *sandbox)
{
	return has_idle_timeout(sandbox) &&
	       sandbox->active_us - sandbox->stored_active_us >= STORE_ACTIVITY_US;
}

static bool has_been_stopped_too_long(const struct sandbox *sandbox)
{
	int64_t limit_ms = sandbox->record.spec->stopped_lifetime_ms;
	return sandbox->record.state == SANDBOX_STOPPED && limit_ms &&
	       g_get_real_time() - sandbox->active_us >= limit_ms * 1000;
}

static bool has_expired(const struct sandbox *sandbox)
{
	return record_has_expired(&sandbox->record) || has_been_stopped_too_long(sandbox);
}

static bool is_due_for_deletion(const struct sandbox *sandbox)
{
	return has_been_stopped_too_long(sandbox) ||
	       (record_has_expired(&sandbox->record) && sandbox->record.spec->on_expiry == EXPIRY_DELETE);
}

static bool expires_without_guest(const struct sandbox *sandbox)
{
	if (!has_expired(sandbox))
		return false;
	return is_due_for_deletion(sandbox) || !sandbox->instance ||
	       (sandbox->record.spec->on_expiry != EXPIRY_PAUSE &&
		!box_ops(sandbox->instance->box)->sync_files);
}

/* Unless it is to be deleted, a sandbox whose operation lock is held waits for a later round. */
static bool is_due(const struct sandbox *sandbox)
{
	return is_due_for_deletion(sandbox) ||
	       (operation_lock_is_free(sandbox) &&
		(has_expired(sandbox) || needs_sample(sandbox) || looks_idle(sandbox) ||
		 has_unstored_activity(sandbox) || instance_should_move(sandbox)));
}

static bool test_with_lock(struct sandbox *sandbox, bool (*predicate)(const struct sandbox *))
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
	return predicate(sandbox);
}

/* Asks the guest what is going on, if that bears on the idle timeout. Returns whether the sandbox is idle. */
static bool check_idle(struct sandbox *sandbox)
{
	bool takes_sample = test_with_lock(sandbox, needs_sample);
	if (!takes_sample && !test_with_lock(sandbox, looks_idle))
		return false;
	cleanup_instance struct instance *instance = instance_ref_current(sandbox);
	if (!instance)
		return !takes_sample;
	struct box_activity activity = instance_read_activity(instance);
	if (takes_sample) {
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sandbox->registry->lock);
		sandbox->sampled_cpu_us = activity.cpu_us;
		sandbox->sampled_us = g_get_real_time();
		return false;
	}
	uint32_t used_us = activity.cpu_us - sandbox->sampled_cpu_us;
	if (!activity.has_work && (int64_t)used_us * BUSY_SHARE <= g_get_real_time() - sandbox->sampled_us)
		return true;
	sandbox_touch(sandbox);
	return false;
}

static int expire(struct sandbox *sandbox, struct instance **ended, struct error *error)
{
	log_info("sandbox_expired", log_text("sandbox", sandbox->id));
	if (test_with_lock(sandbox, is_due_for_deletion))
		return sandbox_delete_locked(sandbox, ended, error);
	if (sandbox->record.state != SANDBOX_RUNNING)
		return sandbox_commit_state(sandbox, sandbox->record.state, error);
	return sandbox->record.spec->on_expiry == EXPIRY_PAUSE ? sandbox_pause_locked(sandbox, error)
							       : sandbox_stop_locked(sandbox, ended, error);
}

static int enforce_deadlines(struct sandbox *sandbox, struct error *error)
{
	bool is_idle = !test_with_lock(sandbox, has_expired) && check_idle(sandbox);
	cleanup_instance struct instance *ended = NULL;
	cleanup_operation_lock struct sandbox *held = test_with_lock(sandbox, is_due_for_deletion)
							      ? operation_lock_preempt(sandbox, LOSS_DELETE)
							      : operation_lock_try(sandbox);
	if (!held || sandbox->record.state == SANDBOX_DELETED)
		return 0;
	if (test_with_lock(sandbox, has_expired))
		return expire(sandbox, &ended, error);
	/*
	 * A remote service is about to end the box, so this is the last chance to save the files that
	 * background processes wrote. The next call builds a new box.
	 */
	if (test_with_lock(sandbox, instance_should_move)) {
		ended = instance_end(sandbox, LOSS_MOVE);
		return 0;
	}
	if (!is_idle || !test_with_lock(sandbox, looks_idle))
		return test_with_lock(sandbox, has_unstored_activity)
			       ? record_write(sandbox, &sandbox->record, error)
			       : 0;
	log_info("sandbox_idle", log_text("sandbox", sandbox->id));
	if (sandbox->record.spec->pauses_when_idle)
		return sandbox_pause_locked(sandbox, error);
	return sandbox_stop_locked(sandbox, &ended, error);
}

/*
 * This and the functions below it run with the registry's lock held. This one releases that lock while it
 * works, and takes over the caller's reference to @sandbox.
 */
static void handle_due_sandbox(struct sandbox *sandbox)
{
	struct error error;
	g_mutex_unlock(&sandbox->registry->lock);
	bool failed = enforce_deadlines(sandbox, &error) < 0;
	if (failed)
		log_error("deadline_failed", log_text("sandbox", sandbox->id),
			  log_text("error", error.message));
	g_mutex_lock(&sandbox->registry->lock);
	sandbox->retry_us = failed ? g_get_monotonic_time() + RETRY_US : 0;
	sandbox->is_with_expiry = false;
	sandbox_unref(sandbox);
}

static void *run_worker(void *user)
{
	struct expiry_threads *expiry = user;
	struct registry *registry = expiry->registry;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	while (!registry->closing && (expiry->due.length || expiry->workers == 1)) {
		if (expiry->due.length)
			handle_due_sandbox(g_queue_pop_head(&expiry->due));
		else
			g_cond_wait(&expiry->changed, &registry->lock);
	}
	expiry->workers--;
	g_cond_broadcast(&expiry->changed);
	return NULL;
}

static int add_worker(struct expiry_threads *expiry, struct error *error)
{
	if (thread_start_detached("expiry-worker", run_worker, expiry, error) < 0)
		return -1;
	expiry->workers++;
	return 0;
}

static int compare_expires_without_guest(const void *sandbox, const void *unused G_GNUC_UNUSED)
{
	return !expires_without_guest(sandbox);
}

/* Adds workers for the sandboxes still queued from the last round; failing that, handles what it can. */
static void handle_backlog(struct expiry_threads *expiry)
{
	unsigned waiting = expiry->due.length;
	while (waiting && expiry->workers < MAX_WORKERS && add_worker(expiry, &(struct error){ 0 }) == 0)
		waiting--;
	for (GList *link; waiting && !expiry->registry->closing &&
			  (link = g_queue_find_custom(&expiry->due, NULL, compare_expires_without_guest));) {
		struct sandbox *sandbox = link->data;
		g_queue_delete_link(&expiry->due, link);
		handle_due_sandbox(sandbox);
	}
}

static void queue_due(struct expiry_threads *expiry)
{
	int64_t now_us = g_get_monotonic_time();
	GTreeNode *node = g_tree_node_first(expiry->registry->by_age);
	for (; node; node = g_tree_node_next(node)) {
		struct sandbox *sandbox = g_tree_node_value(node);
		if (sandbox->uses)
			sandbox->active_us = g_get_real_time();
		if (sandbox->is_with_expiry || sandbox->retry_us > now_us || !is_due(sandbox))
			continue;
		sandbox->is_with_expiry = true;
		(has_expired(sandbox) ? g_queue_push_head : g_queue_push_tail)(&expiry->due,
									       sandbox_ref(sandbox));
	}
	if (expiry->due.length)
		g_cond_broadcast(&expiry->changed);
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
	struct expiry_threads *expiry = user;
	struct registry *registry = expiry->registry;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&registry->lock);
	for (int64_t reclaim_us = 0;;) {
		int64_t round_us = g_get_monotonic_time() + ROUND_US;
		while (!registry->closing && g_cond_wait_until(&expiry->changed, &registry->lock, round_us))
			continue;
		if (registry->closing)
			return NULL;
		handle_backlog(expiry);
		queue_due(expiry);
		if (round_us >= reclaim_us) {
			reclaim_snapshots(registry);
			reclaim_us = round_us + RECLAIM_US;
		}
	}
}

struct expiry_threads *expiry_start(struct registry *registry, struct error *error)
{
	struct expiry_threads *expiry = g_new0(struct expiry_threads, 1);
	expiry->registry = registry;
	g_cond_init(&expiry->changed);
	g_mutex_lock(&registry->lock);
	if (add_worker(expiry, error) == 0)
		expiry->poller = thread_start("expiry", poll_deadlines, expiry, error);
	registry->closing = !expiry->poller;
	g_mutex_unlock(&registry->lock);
	if (expiry->poller)
		return expiry;
	expiry_stop(expiry);
	return NULL;
}

void expiry_stop(struct expiry_threads *expiry)
{
	if (!expiry)
		return;
	g_mutex_lock(&expiry->registry->lock);
	g_cond_broadcast(&expiry->changed);
	while (expiry->workers)
		g_cond_wait(&expiry->changed, &expiry->registry->lock);
	g_mutex_unlock(&expiry->registry->lock);
	if (expiry->poller)
		g_thread_join(expiry->poller);
	g_queue_clear_full(&expiry->due, (GDestroyNotify)sandbox_unref);
	g_cond_clear(&expiry->changed);
	g_free(expiry);
}
