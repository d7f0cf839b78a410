/* Attaching one box to the gateway, detaching it, and reading the gateway's notes about it. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/frame.h"
#include "engine/box/network_private.h"

enum {
	GATEWAY_TIMEOUT_MS = 30000
};

static void watch_fd(const struct egress *egress, int operation, int fd)
{
	epoll_ctl(egress->network->epoll_fd, operation, fd,
		  &(struct epoll_event){ EPOLLIN, { .u64 = egress->id } });
}

void egress_watch_sockets(const struct egress *egress, int operation)
{
	watch_fd(egress, operation, egress->box->egress_fds[EGRESS_PROXY]);
	watch_fd(egress, operation, egress->box->egress_fds[EGRESS_RESOLVER]);
}

static int make_state(struct egress *egress, struct error *error)
{
	cleanup_fd int fd = memfd_create("gateway-state", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, sizeof(struct gateway_state)) < 0)
		return fail_errno(error, "make room for the gateway's state");
	egress->state_fd = steal_fd(&fd);
	return 0;
}

struct gateway_state egress_read_state(const struct egress *egress)
{
	struct gateway_state state;
	if (egress->state_fd < 0 || pread(egress->state_fd, &state, sizeof(state), 0) != sizeof(state))
		return (struct gateway_state){ 0 };
	return state;
}

bool egress_has_connections(const struct egress *egress)
{
	struct gateway_state state = egress_read_state(egress);
	return state.connections > 0;
}

int egress_attach(struct egress *egress, enum package_tool expected_tool, struct error *error)
{
	struct network *network = egress->network;
	g_autofree struct gateway_attach *attach = g_new0(struct gateway_attach, 1);
	attach->expected_tool = expected_tool;
	memcpy(attach->url_key, network->url_key, sizeof(attach->url_key));
	struct policy *policy = &attach->policy;
	policy->mode = egress->mode;
	policy->package_indexes = egress->package_indexes;
	if (rules_parse(egress->allow, &policy->allowed, error) < 0 ||
	    rules_parse(network->config.caller_is_operator ? egress->allow : network->config.operator_rules,
			&policy->operator_rules, error) < 0 ||
	    (egress->state_fd < 0 && make_state(egress, error) < 0))
		return -1;

	const int *sockets = egress->box->egress_fds;
	struct frame_fds fds = { 3, { sockets[EGRESS_PROXY], sockets[EGRESS_RESOLVER], egress->state_fd } };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	attach->has_logins = network->config.caller_is_operator ||
			     g_hash_table_contains(network->login_tenants, &egress->box->tenant);
	egress->channel_fd = frame_open_channel(network->gateway.fd, attach, sizeof(*attach), &fds);
	if (egress->channel_fd < 0) {
		if (network->gateway.fd >= 0 && errno != EPIPE && errno != ECONNRESET)
			return fail_errno(error, "reach the gateway");
		if (gateway_process_start(&network->gateway, error) < 0)
			return -1;
		egress->channel_fd = frame_open_channel(network->gateway.fd, attach, sizeof(*attach), &fds);
	}
	if (egress->channel_fd < 0)
		return fail_errno(error, "reach the gateway");
	egress->answered = false;
	egress_watch_sockets(egress, EPOLL_CTL_DEL);
	watch_fd(egress, EPOLL_CTL_ADD, egress->channel_fd);
	return 0;
}

int egress_attach_open(struct egress *egress, struct error *error)
{
	if (egress_attach(egress, PACKAGE_TOOL_COUNT, error) < 0)
		return -1;
	struct gateway_note note;
	if (frame_receive_by(egress->channel_fd, &note, sizeof(note), NULL,
			     deadline_after_ms(GATEWAY_TIMEOUT_MS)) < 0)
		return fail(error, ERROR_UNAVAILABLE, "the gateway did not answer: %s", g_strerror(errno));
	*error = note.error;
	error_sanitize(error);
	egress->answered = true;
	return note.kind == NOTE_READY ? 0 : -1;
}

void egress_detach(struct egress *egress)
{
	watch_fd(egress, EPOLL_CTL_DEL, egress->channel_fd);
	close_fd(&egress->channel_fd);
	egress_watch_sockets(egress, EPOLL_CTL_ADD);
}

/* The gateway closes its end once nothing more can pass under the old policy. */
void egress_revoke(struct egress *egress)
{
	shutdown(egress->channel_fd, SHUT_WR);
	poll(&(struct pollfd){ egress->channel_fd, POLLRDHUP }, 1, GATEWAY_TIMEOUT_MS);
	egress_detach(egress);
}

static void store_note(struct egress *egress, const struct gateway_note *note)
{
	struct gateway_note **kept = note->kind == NOTE_FAULT ? &egress->fault : &egress->refusal;
	g_free(*kept);
	*kept = g_memdup2(note, sizeof(*note));
}

void egress_record_fault(struct egress *egress, const char *reason)
{
	struct gateway_note note = { NOTE_FAULT, clock_now_us() };
	error_set(&note.error, ERROR_UNAVAILABLE,
		  "The sandbox's network failed, through Sandlot's fault and not the code's: %s.", reason);
	store_note(egress, &note);
}

/*
 * When there is no gateway, drops one waiting connection and one query, so that their senders fail rather
 * than hang.
 */
static void reject_waiting(struct egress *egress, const char *reason)
{
	egress_record_fault(egress, reason);
	cleanup_fd int connection_fd =
		accept4(egress->box->egress_fds[EGRESS_PROXY], NULL, NULL, SOCK_CLOEXEC);
	recv(egress->box->egress_fds[EGRESS_RESOLVER], NULL, 0, MSG_DONTWAIT);
}

void egress_read_notes(struct egress *egress)
{
	/* Bounded, or a sandbox that is refused nonstop would keep the watcher from every other box. */
	for (int i = 0; i < 256 && egress->channel_fd >= 0; i++) {
		struct gateway_note note;
		ssize_t size = recv(egress->channel_fd, &note, sizeof(note), MSG_DONTWAIT);
		if (size < 0 && errno == EAGAIN)
			return;
		if (size == sizeof(note) && note.kind != NOTE_FAILED) {
			egress->answered = true;
			error_sanitize(&note.error);
			if (note.kind != NOTE_READY)
				store_note(egress, &note);
			continue;
		}
		egress_detach(egress);
		if (!egress->answered)
			reject_waiting(egress, "its gateway did not start");
		else if (egress->mode == NETWORK_OPEN || egress_has_connections(egress))
			egress_record_fault(
				egress,
				"its gateway stopped, which cut the transfers under way. A new one will serve the next try");
	}
}

static bool has_waiting_request(const struct box *box)
{
	struct pollfd sockets[] = { { box->egress_fds[EGRESS_PROXY], POLLIN },
				    { box->egress_fds[EGRESS_RESOLVER], POLLIN } };
	return poll(sockets, LENGTH(sockets), 0) > 0;
}

void egress_handle_event(struct egress *egress)
{
	struct error error;
	if (egress->channel_fd >= 0)
		egress_read_notes(egress);
	else if (egress->box && has_waiting_request(egress->box) &&
		 egress_attach(egress, PACKAGE_TOOL_COUNT, &error) < 0)
		reject_waiting(egress, error.message);
}
