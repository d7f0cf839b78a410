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

struct mcp_session_table {
	GMutex lock;
	GHashTable *by_id;
	_Atomic int64_t stop_us;
	bool is_clustered;
};

static void entry_free(void *pointer)
{
	struct entry *entry = pointer;
	if (entry->session)
		mcp_session_unref(entry->session);
	g_free(entry);
}

struct mcp_session_table *mcp_session_table_new(bool is_clustered)
{
	struct mcp_session_table *table = g_new0(struct mcp_session_table, 1);
	table->stop_us = NO_DEADLINE;
	table->is_clustered = is_clustered;
	g_mutex_init(&table->lock);
	table->by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
	return table;
}

void mcp_session_table_free(struct mcp_session_table *table)
{
	if (!table)
		return;
	g_hash_table_unref(table->by_id);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static void evict_oldest_if_full(GHashTable *by_id, uint64_t tenant)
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

static void add_session(struct mcp_session_table *table, uint64_t tenant, const char *id)
{
	struct entry entry = { mcp_session_new(), tenant, clock_now_us() };
	evict_oldest_if_full(table->by_id, tenant);
	g_hash_table_insert(table->by_id, g_strdup(id), g_memdup2(&entry, sizeof(entry)));
}

char *mcp_session_table_open(struct mcp_session_table *table, uint64_t tenant)
{
	/* The id need not be secret: it is valid only with its tenant's key. */
	char *id = g_uuid_string_random();
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
	add_session(table, tenant, id);
	return id;
}

struct mcp_session *mcp_session_table_find(struct mcp_session_table *table, uint64_t tenant, const char *id,
					   bool end)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
	if (table->is_clustered && g_uuid_string_is_valid(id) && !g_hash_table_contains(table->by_id, id))
		add_session(table, tenant, id);
	struct entry *entry = g_hash_table_lookup(table->by_id, id);
	if (!entry || !entry->session || entry->tenant != tenant)
		return NULL;
	entry->used_us = clock_now_us();
	if (!end)
		return mcp_session_ref(entry->session);
	struct mcp_session *session = g_steal_pointer(&entry->session);
	/* In a cluster the entry stays, or the id would be adopted again. */
	if (!table->is_clustered)
		g_hash_table_remove(table->by_id, id);
	return session;
}

bool mcp_session_table_others_have_worked(struct mcp_session_table *table, const struct mcp_session *own,
					  const char *sandbox_id, int64_t since_1970_us)
{
	if (!table)
		return false;
	const int64_t live_us = MCP_LIVE_MINUTES * G_TIME_SPAN_MINUTE;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
	GHashTableIter entries;
	void *value;
	for (g_hash_table_iter_init(&entries, table->by_id);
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

GPtrArray *mcp_session_table_jobs_of_others(struct mcp_session_table *table, const struct mcp_session *own,
					    const char *sandbox_id)
{
	GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
	GHashTableIter entries;
	void *value;
	for (g_hash_table_iter_init(&entries, table->by_id);
	     g_hash_table_iter_next(&entries, NULL, &value);) {
		const struct entry *entry = value;
		if (entry->session && entry->session != own)
			mcp_session_list_jobs(entry->session, sandbox_id, ids);
	}
	return ids;
}

void mcp_session_table_stop_at(struct mcp_session_table *table, int64_t deadline_us)
{
	if (table)
		table->stop_us = deadline_us;
}

bool mcp_session_table_must_stop(struct mcp_session_table *table)
{
	return clock_now_us() >= table->stop_us;
}
