#include "api/mcp/session_table.h"

#include "base/clock.h"

enum {
	MAX_PER_TENANT = 4096
};

struct entry {
	struct mcp_session *session; /* NULL once it has ended */
	uint64_t tenant;
	int64_t used_us;
};

struct mcp_sessions {
	GMutex lock;
	GHashTable *by_id;
	_Atomic int64_t stop_us;
	bool are_shared;
};

static void entry_free(void *pointer)
{
	struct entry *entry = pointer;
	if (entry->session)
		mcp_session_unref(entry->session);
	g_free(entry);
}

struct mcp_sessions *mcp_sessions_new(bool are_shared)
{
	struct mcp_sessions *sessions = g_new0(struct mcp_sessions, 1);
	sessions->stop_us = NO_DEADLINE;
	sessions->are_shared = are_shared;
	g_mutex_init(&sessions->lock);
	sessions->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
	return sessions;
}

void mcp_sessions_free(struct mcp_sessions *sessions)
{
	if (!sessions)
		return;
	g_hash_table_unref(sessions->by_id);
	g_mutex_clear(&sessions->lock);
	g_free(sessions);
}

static void make_room(GHashTable *by_id, uint64_t tenant)
{
	unsigned count = 0;
	int64_t oldest_us = INT64_MAX;
	void *oldest = NULL;
	GHashTableIter entries;
	void *id;
	void *value;
	for (g_hash_table_iter_init(&entries, by_id); g_hash_table_iter_next(&entries, &id, &value);) {
		const struct entry *entry = value;
		count += entry->tenant == tenant;
		if (entry->tenant == tenant && entry->used_us < oldest_us) {
			oldest_us = entry->used_us;
			oldest = id;
		}
	}
	if (count >= MAX_PER_TENANT)
		g_hash_table_remove(by_id, oldest);
}

static void add(struct mcp_sessions *sessions, uint64_t tenant, const char *id)
{
	struct entry entry = { mcp_session_new(), tenant, clock_now_us() };
	make_room(sessions->by_id, tenant);
	g_hash_table_insert(sessions->by_id, g_strdup(id), g_memdup2(&entry, sizeof(entry)));
}

char *mcp_sessions_open(struct mcp_sessions *sessions, uint64_t tenant)
{
	/* It need be no secret: it is good only with its tenant's key. */
	char *id = g_uuid_string_random();
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sessions->lock);
	add(sessions, tenant, id);
	return id;
}

struct mcp_session *mcp_sessions_find(struct mcp_sessions *sessions, uint64_t tenant, const char *id,
				      bool end)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sessions->lock);
	if (sessions->are_shared && g_uuid_string_is_valid(id) && !g_hash_table_contains(sessions->by_id, id))
		add(sessions, tenant, id);
	struct entry *entry = g_hash_table_lookup(sessions->by_id, id);
	if (!entry || !entry->session || entry->tenant != tenant)
		return NULL;
	entry->used_us = clock_now_us();
	if (!end)
		return mcp_session_ref(entry->session);
	struct mcp_session *session = g_steal_pointer(&entry->session);
	/* A shared one keeps its entry, or it would be taken up again. */
	if (!sessions->are_shared)
		g_hash_table_remove(sessions->by_id, id);
	return session;
}

bool mcp_sessions_others_have_worked(struct mcp_sessions *sessions, const struct mcp_session *own,
				     const char *sandbox_id, int64_t since_1970_us)
{
	if (!sessions)
		return false;
	const int64_t live_us = MCP_LIVE_MINUTES * G_TIME_SPAN_MINUTE;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sessions->lock);
	GHashTableIter entries;
	void *value;
	for (g_hash_table_iter_init(&entries, sessions->by_id);
	     g_hash_table_iter_next(&entries, NULL, &value);) {
		const struct entry *entry = value;
		/* A session that is waiting for a long call sends nothing, and is live all the same. */
		bool is_silent = clock_now_us() - entry->used_us > live_us;
		int64_t after_us =
			is_silent ? MAX(since_1970_us, g_get_real_time() - live_us) : since_1970_us;
		if (entry->session && entry->session != own &&
		    mcp_session_has_worked(entry->session, sandbox_id, after_us))
			return true;
	}
	return false;
}

GPtrArray *mcp_sessions_jobs_of_others(struct mcp_sessions *sessions, const struct mcp_session *own,
				       const char *sandbox_id)
{
	GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sessions->lock);
	GHashTableIter entries;
	void *value;
	for (g_hash_table_iter_init(&entries, sessions->by_id);
	     g_hash_table_iter_next(&entries, NULL, &value);) {
		const struct entry *entry = value;
		if (entry->session && entry->session != own)
			mcp_session_list_jobs(entry->session, sandbox_id, ids);
	}
	return ids;
}

void mcp_sessions_stop_at(struct mcp_sessions *sessions, int64_t deadline_us)
{
	if (sessions)
		sessions->stop_us = deadline_us;
}

bool mcp_sessions_must_stop(struct mcp_sessions *sessions)
{
	return clock_now_us() >= sessions->stop_us;
}
