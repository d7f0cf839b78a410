/*
 * One client's state: its requests in flight, so that notifications/cancelled finds them; and its work and
 * jobs in each sandbox, so that another client's rollback spares them. Any thread may call.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "util/text.h"

typedef struct mcp_session mcp_session_t; /* for g_autoptr */

struct mcp_session *mcp_session_new(void);
struct mcp_session *mcp_session_ref(struct mcp_session *session);
void mcp_session_unref(struct mcp_session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mcp_session_t, mcp_session_unref)

/* Cancels the request with this @id; with NULL, every request. */
void mcp_session_cancel(struct mcp_session *session, const json_t *id);

/* Returns whether no request was left in flight by @deadline_us. */
bool mcp_session_wait(struct mcp_session *session, int64_t deadline_us);

/* Call these before and after each tool call that can change a sandbox's files. */
void mcp_session_begin_work(struct mcp_session *session, const char *sandbox_id);
void mcp_session_end_work(struct mcp_session *session, const char *sandbox_id);

/* Whether such a tool call is under way, or ended after @since_1970_us on the real-time clock. */
bool mcp_session_has_worked(struct mcp_session *session, const char *sandbox_id, int64_t since_1970_us);

/*
 * The ids of the jobs and services that the session started. Add and remove them only between
 * mcp_session_begin_work and mcp_session_end_work.
 */
void mcp_session_add_job(struct mcp_session *session, const char *sandbox_id, const char *id);
void mcp_session_remove_job(struct mcp_session *session, const char *sandbox_id, const char *id);

/* Appends a copy of each such id to @ids. */
void mcp_session_list_jobs(struct mcp_session *session, const char *sandbox_id, GPtrArray *ids);

enum {
	MCP_MAX_PENDING = 128
};

typedef struct mcp_pending mcp_pending_t;

/*
 * Registers a request in flight. @session must outlive the result, and @id may be NULL. ERROR_BUSY past
 * MCP_MAX_PENDING.
 */
struct mcp_pending *mcp_pending_new(struct mcp_session *session, json_t *id, struct error *error);
void mcp_pending_free(struct mcp_pending *pending);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mcp_pending_t, mcp_pending_free)

/* A socket that hangs up when the request is cancelled. */
int mcp_pending_cancel_fd(const struct mcp_pending *pending);

bool mcp_is_cancelled(int cancel_fd);
