/* A tool blocks and may be silent, so it gets a thread, and the caller's thread keeps the time. */
#include "api/mcp/progress.h"

#include <string.h>

#include "base/clock.h"

enum {
	FIRST_BEAT_MS = 250,
	BEAT_MS = 1000,
	MESSAGE_BYTES = 200
};

struct work {
	struct tool_call call;
	GMutex lock;
	GCond finished;
	json_t *result;
	char latest_line[MESSAGE_BYTES];
};

static void note_output(void *user, const char *bytes, size_t size)
{
	struct work *work = user;
	while (size > 0 && g_ascii_isspace(bytes[size - 1]))
		size--;
	const char *line = bytes + size;
	while (line > bytes && line[-1] != '\n' && line[-1] != '\r')
		line--;
	if (size == 0)
		return;
	size_t length = text_whole_length(line, MIN((size_t)(bytes + size - line), MESSAGE_BYTES - 1));
	g_mutex_lock(&work->lock);
	memcpy(work->latest_line, line, length);
	work->latest_line[length] = '\0';
	g_mutex_unlock(&work->lock);
}

static void *perform(void *user)
{
	struct work *work = user;
	json_t *result = tool_perform(&work->call);
	g_mutex_lock(&work->lock);
	work->result = result;
	g_cond_signal(&work->finished);
	g_mutex_unlock(&work->lock);
	return NULL;
}

/* Returns NULL once the tool has finished; else what to tell the client. */
static json_t *wait_for_beat(struct work *work, int64_t deadline_us)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&work->lock);
	while (!work->result && g_cond_wait_until(&work->finished, &work->lock, deadline_us))
		continue;
	return work->result ? NULL : text_or_null(work->latest_line[0] ? work->latest_line : "running");
}

static void keep_time(const struct mcp_peer *peer, struct work *work, json_t *token)
{
	for (int beat = 1;; beat++) {
		g_autoptr(json_t) message =
			wait_for_beat(work, deadline_after_ms(beat == 1 ? FIRST_BEAT_MS : BEAT_MS));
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
	struct work work = { .call = {
				     .server = peer->server,
				     .session = peer->session,
				     .tenant = peer->tenant,
				     .tool = tool,
				     .arguments = arguments,
				     .origin = peer->origin,
				     .cancel_fd = peer->cancel_fd,
				     .takes_links = strcmp(peer->version, MCP_FIRST_VERSION_WITH_LINKS) >= 0,
				     .on_output = note_output,
				     .user = &work,
			     } };
	g_mutex_init(&work.lock);
	g_cond_init(&work.finished);
	GThread *thread = g_thread_try_new("tool", perform, &work, NULL);
	if (thread) {
		keep_time(peer, &work, token);
		g_thread_join(thread);
	} else {
		work.result = answer_failure("the host has no thread to spare; try again");
	}
	g_mutex_clear(&work.lock);
	g_cond_clear(&work.finished);
	return work.result;
}
