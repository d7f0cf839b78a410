/* One thread accepts. Each connection then gets a thread, which connects inside the box and relays. */
#include "sandbox/services/slots.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "http/listen.h"
#include "http/tunnel.h"
#include "sandbox/services/port.h"
#include "util/thread.h"

enum {
	ACCEPT_RETRY_MS = 100,
	RELAY_LINGER_US = 100000
};

struct slot {
	struct box *box;
	unsigned number, first_host_port;
	int listeners[SLOT_PORTS];
	int closing[2];            /* the first is hung up when the slot closes */
	int ended_fd;              /* counts the connections that have ended, for the acceptor */
	unsigned connection_count; /* used only by the acceptor, until it has been joined */
	GThread *acceptor;
};

struct connection {
	struct slot *slot;
	int fd;
	uint32_t port;
};

/* Starting a thread costs much of a short connection's time, so a relay thread waits briefly for another, of
 * any slot. */
static struct {
	GMutex lock;
	GCond queued;
	GQueue connections; /* never more than @thread_count */
	unsigned thread_count;
} idle_relays;

static void relay_connection(struct connection *owned)
{
	g_autofree struct connection *connection = owned;
	struct slot *slot = connection->slot;
	struct error ignored;
	int inside_fd = port_connect(slot->box, connection->port, slot->closing[0], &ignored);
	if (inside_fd >= 0)
		tunnel_run(connection->fd, inside_fd, slot->closing[0]);
	close_fd(&inside_fd);
	close_fd(&connection->fd);
	/* This thread's last use of the slot, which may then be freed. */
	eventfd_write(slot->ended_fd, 1);
}

/* Returns NULL if none comes in time. */
static struct connection *wait_for_connection(void)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&idle_relays.lock);
	int64_t until_us = g_get_monotonic_time() + RELAY_LINGER_US;
	idle_relays.thread_count++;
	while (g_queue_is_empty(&idle_relays.connections))
		if (!g_cond_wait_until(&idle_relays.queued, &idle_relays.lock, until_us))
			break;
	idle_relays.thread_count--;
	return g_queue_pop_head(&idle_relays.connections);
}

static void *relay_connections(void *first)
{
	for (struct connection *connection = first; connection; connection = wait_for_connection())
		relay_connection(connection);
	return NULL;
}

static bool pass_to_idle_relay(struct connection *connection)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&idle_relays.lock);
	if (idle_relays.connections.length >= idle_relays.thread_count)
		return false;
	g_queue_push_tail(&idle_relays.connections, connection);
	g_cond_signal(&idle_relays.queued);
	return true;
}

static void accept_one(struct slot *slot, unsigned index)
{
	struct connection connection = {
		slot, accept4(slot->listeners[index], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK),
		SLOT_FIRST_PORT + index
	};
	if (connection.fd < 0) {
		/*
		 * Out of descriptors or memory. The client stays queued, so trying again at once would spin.
		 */
		if (errno != EAGAIN && errno != ECONNABORTED)
			poll(&(struct pollfd){ slot->closing[0], POLLIN }, 1, ACCEPT_RETRY_MS);
		return;
	}
	struct connection *copy = g_memdup2(&connection, sizeof(connection));
	if (pass_to_idle_relay(copy) ||
	    thread_start_detached("slot-relay", relay_connections, copy, &(struct error){ 0 }) == 0) {
		slot->connection_count++;
		return;
	}
	close(connection.fd);
	g_free(copy);
}

/* Waits until at least one connection has ended. */
static void count_ended(struct slot *slot)
{
	eventfd_t ended = 0;
	eventfd_read(slot->ended_fd, &ended);
	slot->connection_count -= (unsigned)ended;
}

static void *accept_until_closed(void *argument)
{
	struct slot *slot = argument;
	struct pollfd watch[2 + SLOT_PORTS] = { { slot->closing[0], POLLIN }, { slot->ended_fd, POLLIN } };
	struct pollfd *listeners = &watch[2];
	while (!watch[0].revents) {
		for (unsigned i = 0; i < SLOT_PORTS; i++)
			listeners[i] = (struct pollfd){ slot->listeners[i], POLLIN };
		poll(watch, slot->connection_count < SLOT_MAX_CONNECTIONS ? LENGTH(watch) : 2, -1);
		if (watch[1].revents)
			count_ended(slot);
		for (unsigned i = 0; i < SLOT_PORTS; i++)
			if (listeners[i].revents && slot->connection_count < SLOT_MAX_CONNECTIONS)
				accept_one(slot, i);
	}
	return NULL;
}

static void close_listeners(struct slot *slot)
{
	for (unsigned i = 0; i < SLOT_PORTS; i++)
		close_fd(&slot->listeners[i]);
}

static int listen_on_all(struct slot *slot, struct error *error)
{
	for (unsigned i = 0; i < SLOT_PORTS; i++) {
		g_autofree char *address = g_strdup_printf("127.0.0.1:%u", slot->first_host_port + i);
		struct listener listener;
		if (listener_open(&listener, address, error) < 0) {
			close_listeners(slot);
			return -1;
		}
		slot->listeners[i] = listener.fd;
	}
	return 0;
}

static int take_first_free(struct slot *slot, uint32_t base, struct error *error)
{
	for (slot->number = 0; slot->number < SLOT_COUNT; slot->number++) {
		slot->first_host_port = base + SLOT_STRIDE * slot->number;
		if (listen_on_all(slot, error) == 0)
			return 0;
		if (error->number != EADDRINUSE)
			return -1;
	}
	return fail(
		error, ERROR_BUSY,
		"all %u slots are taken: stop a service, or serve on a port outside %d-%d and use its preview",
		slot->number, SLOT_FIRST_PORT, SLOT_FIRST_PORT + SLOT_PORTS - 1);
}

static int start_accepting(struct slot *slot, struct error *error)
{
	slot->ended_fd = eventfd(0, EFD_CLOEXEC);
	if (slot->ended_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, slot->closing) < 0)
		return fail_errno(error, "open a slot");
	slot->acceptor = thread_start("slot", accept_until_closed, slot, error);
	return slot->acceptor ? 0 : fail_context(error, "open a slot");
}

struct slot *slot_open(struct box *box, uint32_t base, struct error *error)
{
	struct slot *slot = g_new(struct slot, 1);
	*slot = (struct slot){ .box = box, .closing = { -1, -1 }, .ended_fd = -1 };
	for (unsigned i = 0; i < SLOT_PORTS; i++)
		slot->listeners[i] = -1;
	if (take_first_free(slot, base, error) == 0 && start_accepting(slot, error) == 0)
		return slot;
	slot_close(slot);
	return NULL;
}

void slot_close(struct slot *slot)
{
	if (!slot)
		return;
	close_fd(&slot->closing[1]);
	if (slot->acceptor)
		g_thread_join(slot->acceptor);
	close_listeners(slot);
	while (slot->connection_count)
		count_ended(slot);
	close_fd(&slot->closing[0]);
	close_fd(&slot->ended_fd);
	g_free(slot);
}

unsigned slot_number(const struct slot *slot)
{
	return slot->number;
}

unsigned slot_host_port(const struct slot *slot, uint32_t inside_port)
{
	return slot->first_host_port + inside_port - SLOT_FIRST_PORT;
}
