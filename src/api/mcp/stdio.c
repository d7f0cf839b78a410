/* MCP's stdio transport: one JSON message a line. Each request that needs a sandbox gets a thread. */
#include "api/mcp/protocol.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/reservation.h"
#include "util/json_text.h"

/*
 * How long calls may go on after stdin closes. Long enough for a script to pipe in a few calls and close;
 * short, since a client that has left needs no reply.
 */
enum {
	END_GRACE_MS = 1500
};

struct mcp_stdio {
	const struct mcp_server *server;
	struct mcp_session *session;
	const char *version;
	void (*prepare)(void *user);
	void *user;
	int output_fd;
	GMutex output_lock;
};

struct stdio_call {
	struct mcp_stdio *stdio;
	struct mcp_peer peer;
	struct mcp_pending *pending;
	json_t *message;
	struct reservation memory;
};

static void send_message(void *user, const json_t *message)
{
	struct mcp_stdio *stdio = user;
	if (!message)
		return;
	g_autoptr(GString) line = json_to_line(message);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stdio->output_lock);
	if (write_all(stdio->output_fd, line->str, line->len) < 0)
		mcp_session_cancel(stdio->session, NULL);
}

static struct mcp_peer peer_of(struct mcp_stdio *stdio)
{
	return (struct mcp_peer){
		.server = stdio->server,
		.session = stdio->session,
		.tenant = TENANT_FIRST,
		.version = stdio->version,
		.cancel_fd = -1,
		.heartbeat = send_message,
		.user = stdio,
	};
}

static void *run_call(void *user)
{
	g_autofree struct stdio_call *call = user;
	g_autoptr(mcp_session_t) session = mcp_session_ref(call->peer.session);
	g_autoptr(mcp_pending_t) pending = call->pending;
	g_autoptr(json_t) message = call->message;
	g_autoptr(json_t) reply = mcp_reply_to(&call->peer, message);
	if (!mcp_is_cancelled(call->peer.cancel_fd))
		send_message(call->stdio, reply);
	reservation_release(&call->memory);
	return NULL;
}

/* The request is registered here, in input order, so that a cancel which follows cannot miss it. */
static int start_call(struct mcp_stdio *stdio, json_t *message, struct error *error)
{
	if (stdio->prepare)
		stdio->prepare(stdio->user);
	stdio->prepare = NULL;
	cleanup_reservation struct reservation memory = { 0 };
	if (reservation_raise(&memory, json_footprint(message), error) < 0)
		return -1;
	struct mcp_pending *pending = mcp_pending_new(stdio->session, json_object_get(message, "id"), error);
	if (!pending)
		return -1;
	struct stdio_call *call = g_new(struct stdio_call, 1);
	*call = (struct stdio_call){ stdio, peer_of(stdio), pending, json_incref(message), memory };
	call->peer.cancel_fd = mcp_pending_cancel_fd(pending);
	g_autoptr(GThread) thread = g_thread_try_new("call", run_call, call, NULL);
	if (thread) {
		memory = (struct reservation){ 0 };
		return 0;
	}
	mcp_pending_free(pending);
	json_decref(message);
	g_free(call);
	return fail(error, ERROR_BUSY, "the host has no thread to spare; try again");
}

static json_t *handle_message(struct mcp_stdio *stdio, json_t *message)
{
	struct error error;
	if (mcp_needs_sandbox(message))
		return start_call(stdio, message, &error) < 0
			       ? rpc_error(message, RPC_INTERNAL_ERROR, "%s", error.message)
			       : NULL;
	if (mcp_is_method(message, "initialize"))
		stdio->version = mcp_agreed_version(message);
	struct mcp_peer peer = peer_of(stdio);
	return mcp_reply_to(&peer, message);
}

void mcp_stdio_handle_line(struct mcp_stdio *stdio, const char *line, size_t size)
{
	struct error error;
	g_autoptr(json_t) message = json_text_parse(line, size, &error);
	g_autoptr(json_t) reply = message ? handle_message(stdio, message)
					  : rpc_unreadable(line, size, RPC_PARSE_ERROR, error.message);
	send_message(stdio, reply);
}

void mcp_stdio_refuse_long_line(struct mcp_stdio *stdio, const char *start, size_t size)
{
	g_autofree char *why = g_strdup_printf("a message may be at most %d MiB", REQUEST_MAX_BYTES >> 20);
	g_autoptr(json_t) reply = rpc_unreadable(start, size, RPC_INVALID_REQUEST, why);
	send_message(stdio, reply);
}

struct mcp_stdio *mcp_stdio_new(const struct mcp_server *server, int output_fd, void (*prepare)(void *user),
				void *user)
{
	struct mcp_stdio *stdio = g_new(struct mcp_stdio, 1);
	*stdio = (struct mcp_stdio){ server, mcp_session_new(), MCP_NEWEST_LEGACY_VERSION, prepare,
				     user,   output_fd };
	g_mutex_init(&stdio->output_lock);
	return stdio;
}

void mcp_stdio_finish(struct mcp_stdio *stdio)
{
	if (!mcp_session_wait(stdio->session, deadline_after_ms(END_GRACE_MS))) {
		mcp_session_cancel(stdio->session, NULL);
		mcp_session_wait(stdio->session, NO_DEADLINE);
	}
	mcp_session_unref(stdio->session);
	g_mutex_clear(&stdio->output_lock);
	g_free(stdio);
}
