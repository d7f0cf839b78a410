#include "gateway/gateway.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/frame.h"
#include "gateway/packages.h"
#include "gateway/proxy.h"
#include "gateway/resolver.h"
#include "gateway/sealed_url.h"
#include "gateway/uplink.h"

/* A sandbox that has been quiet for this long is handed back, so that it costs no thread. */
enum {
	QUIET_MS = 10000
};

static void converse(void *data)
{
	struct caller *caller = data;
	caller->lodger->state->connections++;
	if (caller_read_head(caller)) {
		if (caller->target[0] == '/')
			packages_serve(caller);
		else
			proxy_serve(caller);
	}
	caller->lodger->state->connections--;
	caller_free(caller);
}

static void admit(struct gateway_client *lodger)
{
	int fd = accept4(lodger->proxy_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		/* Out of descriptors, the socket stays readable. */
		if (errno == EMFILE || errno == ENFILE)
			poll(NULL, 0, 100);
		return;
	}
	struct caller *caller = caller_new(lodger, fd);
	if (gateway_client_start_task(lodger, converse, caller))
		return;
	if (lodger->tasks >= CLIENT_MAX_TASKS)
		caller_refuse(
			caller, 429,
			"The sandbox is at its limit of %d connections to the outside; open fewer at once.",
			CLIENT_MAX_TASKS);
	else
		caller_refuse(
			caller, 429,
			"The gateway that all sandboxes share has no room for another connection; try again.");
	caller_free(caller);
}

static void serve(struct gateway_client *lodger)
{
	struct pollfd watched[] = { { lodger->channel_fd, POLLIN },
				    { lodger->proxy_fd, POLLIN },
				    { lodger->resolver_fd, POLLIN } };
	for (;;) {
		int ready =
			poll(watched, LENGTH(watched), lodger->policy.mode == NETWORK_OPEN ? -1 : QUIET_MS);
		if (watched[0].revents || (ready == 0 && lodger->tasks == 0))
			return;
		if (watched[1].revents)
			admit(lodger);
		if (watched[2].revents)
			resolver_answer(lodger);
	}
}

static void ask_ahead(void *data)
{
	const struct gateway_client *lodger = data;
	G_GNUC_UNUSED g_autoptr(indexes) all = indexes_of(lodger->expected, &(struct error){ 0 });
}

static void *attend(void *data)
{
	struct gateway_client *lodger = data;
	struct gateway_note note = { NOTE_READY };
	struct uplink *uplink = NULL;
	if (lodger->expected != TOOL_COUNT)
		gateway_client_start_task(lodger, ask_ahead, lodger);
	if (lodger->policy.mode == NETWORK_OPEN && !(uplink = uplink_open(lodger, &note.error)))
		note.kind = NOTE_FAILED;
	if (frame_send(lodger->channel_fd, &note, sizeof(note), NULL) == 0 && note.kind == NOTE_READY)
		serve(lodger);
	eventfd_write(lodger->cancel_fd, 1);
	uplink_close(uplink);
	shutdown(lodger->channel_fd, SHUT_RDWR);
	gateway_client_unref(lodger);
	return NULL;
}

noreturn void gateway_main(void)
{
	for (;;) {
		static struct gateway_attach handover;
		cleanup_frame_fds struct frame_fds fds = { 0 };
		if (frame_receive(STDIN_FILENO, &handover, sizeof(handover), &fds) < 0 && errno != EBADMSG)
			_exit(errno != EPIPE);
		struct gateway_client *lodger =
			fds.count == ATTACH_FD_COUNT ? gateway_client_new(&handover, &fds) : NULL;
		if (lodger)
			links_use_key(handover.url_key);
		GThread *thread = lodger ? g_thread_try_new("lodger", attend, lodger, NULL) : NULL;
		if (thread)
			g_thread_unref(thread);
		else if (lodger)
			gateway_client_unref(lodger);
	}
}
