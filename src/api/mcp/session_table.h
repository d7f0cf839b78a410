/* The legacy sessions of the HTTP door, by id. Any thread may call. */
#pragma once

#include "api/mcp/session.h"

struct mcp_sessions;

/* If they @are_shared, a session that is not known counts as one that another server opened. */
struct mcp_sessions *mcp_sessions_new(bool are_shared);
void mcp_sessions_free(struct mcp_sessions *sessions); /* accepts NULL */

/* Returns the id, which the caller frees. A tenant with too many loses the one it used least recently. */
char *mcp_sessions_open(struct mcp_sessions *sessions, uint64_t tenant);

/* Returns a reference, or NULL. With @end, the id is no good from now on. */
struct mcp_session *mcp_sessions_find(struct mcp_sessions *sessions, uint64_t tenant, const char *id,
				      bool end);

/* A client may leave without ending its session, so one that has been silent this long is taken to be gone.
 */
enum {
	MCP_LIVE_MINUTES = 30
};

/* Whether mcp_session_has_worked holds for a live session other than @own. Accepts NULL for @sessions. */
bool mcp_sessions_others_have_worked(struct mcp_sessions *sessions, const struct mcp_session *own,
				     const char *sandbox_id, int64_t since_1970_us);

/* Returns the ids of the jobs and services that sessions other than @own started, however long they have been
 * silent. */
GPtrArray *mcp_sessions_jobs_of_others(struct mcp_sessions *sessions, const struct mcp_session *own,
				       const char *sandbox_id);

/* A session's calls outlive their connections, so a stopping server cannot end them by hanging up. */
void mcp_sessions_stop_at(struct mcp_sessions *sessions, int64_t deadline_us); /* accepts NULL */
bool mcp_sessions_must_stop(struct mcp_sessions *sessions);
