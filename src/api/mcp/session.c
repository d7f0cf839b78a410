#include "api/mcp/session.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"

struct mcp_session {
	GMutex lock;
	GCond emptied;
	GQueue pending;
	GHashTable *work; /* of struct work, by sandbox id */
};

/* What a session has done in one sandbox. */
struct work {
	unsigned under_way;
	int64_t ended_us; /* since 1970, as a checkpoint's time is */
	GHashTable *jobs; /* the set of ids of the jobs and services that the session started */
};

struct mcp_pending {
	struct mcp_session *session;
	json_t *id;
	int pair[2];
};

static void work_free(void *pointer)
{
	struct work *work = pointer;
	g_hash_table_unref(work->jobs);
	g_free(work);
}

struct mcp_session *mcp_session_new(void)
{
	struct mcp_session *session = g_atomic_rc_box_new0(struct mcp_session);
	g_mutex_init(&session->lock);
	g_cond_init(&session->emptied);
	session->work = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, work_free);
	return session;
}

struct mcp_session *mcp_session_ref(struct mcp_session *session)
{
	return g_atomic_rc_box_acquire(session);
}

static void session_clear(void *pointer)
{
	struct mcp_session *session = pointer;
	g_mutex_clear(&session->lock);
	g_cond_clear(&session->emptied);
	g_hash_table_unref(session->work);
}

void mcp_session_unref(struct mcp_session *session)
{
	g_atomic_rc_box_release_full(session, session_clear);
}

void mcp_session_cancel(struct mcp_session *session, const json_t *id)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	for (GList *link = session->pending.head; link; link = link->next) {
		struct mcp_pending *pending = link->data;
		if (!id || json_equal(id, pending->id))
			shutdown(pending->pair[1], SHUT_RDWR);
	}
}

bool mcp_session_wait(struct mcp_session *session, int64_t deadline_us)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	while (session->pending.length > 0)
		if (!g_cond_wait_until(&session->emptied, &session->lock, deadline_us))
			return false;
	return true;
}

void mcp_session_begin_work(struct mcp_session *session, const char *sandbox_id)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	if (!work) {
		work = g_new0(struct work, 1);
		work->jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		g_hash_table_insert(session->work, g_strdup(sandbox_id), work);
	}
	work->under_way++;
}

void mcp_session_end_work(struct mcp_session *session, const char *sandbox_id)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	work->under_way--;
	work->ended_us = g_get_real_time();
}

bool mcp_session_has_worked(struct mcp_session *session, const char *sandbox_id, int64_t since_1970_us)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	const struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	return work && (work->under_way > 0 || work->ended_us > since_1970_us);
}

void mcp_session_add_job(struct mcp_session *session, const char *sandbox_id, const char *id)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	const struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	g_hash_table_add(work->jobs, g_strdup(id));
}

void mcp_session_remove_job(struct mcp_session *session, const char *sandbox_id, const char *id)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	const struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	g_hash_table_remove(work->jobs, id);
}

void mcp_session_list_jobs(struct mcp_session *session, const char *sandbox_id, GPtrArray *ids)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	const struct work *work = g_hash_table_lookup(session->work, sandbox_id);
	if (!work)
		return;
	GHashTableIter jobs;
	void *id;
	for (g_hash_table_iter_init(&jobs, work->jobs); g_hash_table_iter_next(&jobs, &id, NULL);)
		g_ptr_array_add(ids, g_strdup(id));
}

struct mcp_pending *mcp_pending_new(struct mcp_session *session, json_t *id, struct error *error)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
	if (session->pending.length >= MCP_MAX_PENDING) {
		error_set(error, ERROR_BUSY, "%d calls are already under way; wait for one to end",
			  MCP_MAX_PENDING);
		return NULL;
	}
	g_autofree struct mcp_pending *pending = g_new0(struct mcp_pending, 1);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pending->pair) < 0) {
		error_set_errno(error, "make a socket pair");
		return NULL;
	}
	pending->session = session;
	pending->id = json_incref(id);
	g_queue_push_tail(&session->pending, pending);
	return g_steal_pointer(&pending);
}

void mcp_pending_free(struct mcp_pending *pending)
{
	struct mcp_session *session = pending->session;
	g_mutex_lock(&session->lock);
	g_queue_remove(&session->pending, pending);
	g_cond_broadcast(&session->emptied);
	g_mutex_unlock(&session->lock);
	close_pair(&pending->pair);
	json_decref(pending->id);
	g_free(pending);
}

int mcp_pending_cancel_fd(const struct mcp_pending *pending)
{
	return pending->pair[0];
}

bool mcp_is_cancelled(int cancel_fd)
{
	return poll(&(struct pollfd){ .fd = cancel_fd, .events = POLLRDHUP }, 1, 0) > 0;
}
