/* The HTTP transport's sessions, by id. Only legacy revisions have sessions. Any thread may call. */
#pragma once

#include "api/mcp/session.h"

struct mcp_session_table;

/* With @is_clustered, an unknown id is taken for a session that another server opened, and is adopted. */
struct mcp_session_table *mcp_session_table_new(bool is_clustered);
void mcp_session_table_free(struct mcp_session_table *table); /* accepts NULL */

/* Returns the id, which the caller frees. A tenant with too many loses the one it used least recently. */
char *mcp_session_table_open(struct mcp_session_table *table, uint64_t tenant);

/* Returns a reference, or NULL. With @end, the session is also ended, and its id no longer valid. */
struct mcp_session *mcp_session_table_find(struct mcp_session_table *table, uint64_t tenant, const char *id,
					   bool end);

/* A client may leave without ending its session, so one that is silent this long counts as gone. */
enum {
	MCP_LIVE_MINUTES = 30
};

/* Whether mcp_session_has_worked holds for a live session other than @own. @table may be NULL. */
bool mcp_session_table_others_have_worked(struct mcp_session_table *table, const struct mcp_session *own,
					  const char *sandbox_id, int64_t since_1970_us);

/*
 * Returns the ids of the jobs and services that open sessions other than @own started, however long those
 * sessions have been silent.
 */
GPtrArray *mcp_session_table_jobs_of_others(struct mcp_session_table *table, const struct mcp_session *own,
					    const char *sandbox_id);

/*
 * A session's calls outlive their connections, so a stopping server cannot end them by hanging up. It sets a
 * deadline instead, which each call's heartbeat checks.
 */
void mcp_session_table_stop_at(struct mcp_session_table *table, int64_t deadline_us); /* accepts NULL */
bool mcp_session_table_must_stop(struct mcp_session_table *table);
