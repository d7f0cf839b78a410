#include "gateway/gateway.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/frame.h"
#include "gateway/packages.h"
#include "gateway/proxy.h"
#include "gateway/resolver.h"
#include "gateway/sealed_url.h"
#include "gateway/uplink.h"

/* A sandbox that has been idle for this long is detached, so that it costs no thread. */
enum {
	IDLE_MS = 10000
};

static void serve_call(void *data)
{
	struct gateway_call *call = data;
	call->client->state->connections++;
	if (gateway_call_read_head(call)) {
		if (call->target[0] == '/')
			packages_serve(call);
		else
			proxy_serve(call);
	}
	call->client->state->connections--;
	gateway_call_free(call);
}

static void accept_call(struct gateway_client *client)
{
	int fd = accept4(client->proxy_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		/* While we are out of descriptors the socket stays readable, so pause rather than spin. */
		if (errno == EMFILE || errno == ENFILE)
			poll(NULL, 0, 100);
		return;
	}
	struct gateway_call *call = gateway_call_new(client, fd);
	if (gateway_client_start_task(client, serve_call, call))
		return;
	if (client->tasks >= CLIENT_MAX_TASKS)
		gateway_call_refuse(
			call, 429,
			"The sandbox is at its limit of %d connections to the outside; open fewer at once.",
			CLIENT_MAX_TASKS);
	else
		gateway_call_refuse(
			call, 429,
			"The gateway that all sandboxes share has no room for another connection; try again.");
	gateway_call_free(call);
}

static void poll_client_sockets(struct gateway_client *client)
{
	struct pollfd watched[] = { { client->channel_fd, POLLIN },
				    { client->proxy_fd, POLLIN },
				    { client->resolver_fd, POLLIN } };
	for (;;) {
		int ready =
			poll(watched, LENGTH(watched), client->policy.mode == NETWORK_OPEN ? -1 : IDLE_MS);
		if (watched[0].revents || (ready == 0 && client->tasks == 0))
			return;
		if (watched[1].revents)
			accept_call(client);
		if (watched[2].revents)
			resolver_answer(client);
	}
}

static void preload_indexes(void *data)
{
	const struct gateway_client *client = data;
	G_GNUC_UNUSED g_autoptr(indexes) all = indexes_get(client->expected_tool, &(struct error){ 0 });
}

/* A client's own thread, from its attach to its detach. Each call gets a further thread. */
static void *serve_client(void *data)
{
	struct gateway_client *client = data;
	struct gateway_note note = { NOTE_READY };
	struct uplink *uplink = NULL;
	if (client->expected_tool != PACKAGE_TOOL_COUNT)
		gateway_client_start_task(client, preload_indexes, client);
	if (client->policy.mode == NETWORK_OPEN && !(uplink = uplink_open(client, &note.error)))
		note.kind = NOTE_FAILED;
	if (frame_send(client->channel_fd, &note, sizeof(note), NULL) == 0 && note.kind == NOTE_READY)
		poll_client_sockets(client);
	eventfd_write(client->cancel_fd, 1);
	uplink_close(uplink);
	shutdown(client->channel_fd, SHUT_RDWR);
	gateway_client_unref(client);
	return NULL;
}

noreturn void gateway_main(void)
{
	for (;;) {
		static struct gateway_attach attach;
		cleanup_frame_fds struct frame_fds fds = { 0 };
		if (frame_receive(STDIN_FILENO, &attach, sizeof(attach), &fds) < 0 && errno != EBADMSG)
			_exit(errno != EPIPE);
		struct gateway_client *client =
			fds.count == ATTACH_FD_COUNT ? gateway_client_new(&attach, &fds) : NULL;
		if (client)
			sealed_url_set_key(attach.url_key);
		GThread *thread = client ? g_thread_try_new("client", serve_client, client, NULL) : NULL;
		if (thread)
			g_thread_unref(thread);
		else if (client)
			gateway_client_unref(client);
	}
}
