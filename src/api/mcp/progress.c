#include "api/mcp/progress.h"

#include <string.h>

#include "base/clock.h"

enum {
	FIRST_BEAT_MS = 250,
	BEAT_MS = 1000,
	MESSAGE_BYTES = 200
};

struct progress {
	struct tool_call call;
	GMutex lock; /* guards @result and @latest_line */
	GCond finished;
	json_t *result;
	char latest_line[MESSAGE_BYTES];
};

static void record_latest_line(void *user, const char *bytes, size_t size)
{
	struct progress *progress = user;
	while (size > 0 && g_ascii_isspace(bytes[size - 1]))
		size--;
	const char *line = bytes + size;
	while (line > bytes && line[-1] != '\n' && line[-1] != '\r')
		line--;
	if (size == 0)
		return;
	size_t length = text_whole_length(line, MIN((size_t)(bytes + size - line), MESSAGE_BYTES - 1));
	g_mutex_lock(&progress->lock);
	memcpy(progress->latest_line, line, length);
	progress->latest_line[length] = '\0';
	g_mutex_unlock(&progress->lock);
}

static void *run_tool(void *user)
{
	struct progress *progress = user;
	json_t *result = tool_execute(&progress->call);
	g_mutex_lock(&progress->lock);
	progress->result = result;
	g_cond_signal(&progress->finished);
	g_mutex_unlock(&progress->lock);
	return NULL;
}

/* Returns NULL once the tool has finished; else, at the deadline, the message for a progress notification. */
static json_t *wait_for_beat(struct progress *progress, int64_t deadline_us)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&progress->lock);
	while (!progress->result && g_cond_wait_until(&progress->finished, &progress->lock, deadline_us))
		continue;
	return progress->result ? NULL
				: text_or_null(progress->latest_line[0] ? progress->latest_line : "running");
}

static void send_heartbeats(const struct mcp_peer *peer, struct progress *progress, json_t *token)
{
	for (int beat = 1;; beat++) {
		g_autoptr(json_t) message =
			wait_for_beat(progress, deadline_after_ms(beat == 1 ? FIRST_BEAT_MS : BEAT_MS));
		if (!message || mcp_is_cancelled(peer->cancel_fd))
			return;
		g_autoptr(json_t) notification =
			token ? json_pack("{ss ss s{sO si sO}}", "jsonrpc", "2.0", "method",
					  "notifications/progress", "params", "progressToken", token,
					  "progress", beat, "message", message)
			      : NULL;
		peer->heartbeat(peer->user, notification);
	}
}

json_t *call_with_progress(const struct mcp_peer *peer, const struct tool *tool, json_t *arguments,
			   json_t *token)
{
	struct progress progress = { .call = {
					     .server = peer->server,
					     .session = peer->session,
					     .tenant = peer->tenant,
					     .tool = tool,
					     .arguments = arguments,
					     .origin = peer->origin,
					     .cancel_fd = peer->cancel_fd,
					     .accepts_links =
						     strcmp(peer->version, MCP_FIRST_VERSION_WITH_LINKS) >= 0,
					     .on_output = record_latest_line,
					     .user = &progress,
				     } };
	g_mutex_init(&progress.lock);
	g_cond_init(&progress.finished);
	GThread *thread = g_thread_try_new("tool", run_tool, &progress, NULL);
	if (thread) {
		send_heartbeats(peer, &progress, token);
		g_thread_join(thread);
	} else {
		progress.result = answer_failure("the host has no thread to spare; try again");
	}
	g_mutex_clear(&progress.lock);
	g_cond_clear(&progress.finished);
	return progress.result;
}
