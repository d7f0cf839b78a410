/*
 * Upgraded connections. They bypass libmicrohttpd, and run on the handler's fiber. libmicrohttpd's own
 * upgrade needs the connection's thread back to do TLS, and so would cost a second thread.
 */
#include <errno.h>
#include <poll.h>

#include "http/call.h"
#include "http/wire.h"

#define READ_BYTES ((size_t)32 * 1024)

/* Each of these four returns the bytes moved, 0 if it would have to wait, or -1 at the end. */

static ssize_t receive_some(const struct transport *from, char *buffer, size_t capacity)
{
	ssize_t size = transport_receive(from, buffer, capacity);
	return size < 0 && errno == EAGAIN ? 0 : (size ?: -1);
}

static ssize_t send_some(const struct transport *to, const char *data, size_t size)
{
	ssize_t sent = transport_send(to, data, size);
	return sent < 0 && errno == EAGAIN ? 0 : sent;
}

static ssize_t receive_from_client(void *connection, char *buffer, size_t capacity)
{
	const struct transport client = connection_transport(connection);
	return receive_some(&client, buffer, capacity);
}

static ssize_t send_to_client(void *connection, const char *data, size_t size)
{
	const struct transport client = connection_transport(connection);
	return send_some(&client, data, size);
}

static ssize_t append_received(GString *pending, const char *buffer, ssize_t size)
{
	g_string_append_len(pending, buffer, MAX(size, 0));
	return size;
}

static ssize_t drop_sent(GString *pending, ssize_t size)
{
	g_string_erase(pending, 0, MAX(size, 0));
	return size;
}

static short events_for(const GString *read_into, const GString *written_from)
{
	return (short)((read_into->len ? 0 : POLLIN) | (written_from->len ? POLLOUT : 0));
}

static void relay_both_ways(const struct wire *client, const struct transport *server, GString *up,
			    GString *down)
{
	char buffer[READ_BYTES];
	for (;;) {
		ssize_t downward =
			down->len ? drop_sent(down, client->send(client->context, down->str, down->len))
				  : append_received(down, buffer, receive_some(server, buffer, READ_BYTES));
		ssize_t upward =
			up->len ? drop_sent(up, send_some(server, up->str, up->len))
				: append_received(up, buffer,
						  client->receive(client->context, buffer, READ_BYTES));
		/* If @server accepts no more input, what it has already sent must still reach the client. */
		if (upward < 0 && up->len)
			g_string_truncate(up, 0);
		else if (downward < 0 || upward < 0)
			return;
		if (downward != 0 || upward != 0)
			continue;

		struct pollfd watch[] = { { client->fd, events_for(up, down) },
					  { server->fd, events_for(down, up) } };
		if (TEMP_FAILURE_RETRY(poll(watch, G_N_ELEMENTS(watch), -1)) < 0 ||
		    (watch[0].revents | watch[1].revents) & (POLLHUP | POLLERR))
			return;
	}
}

GString *wire_upgrade(struct http_call *call, struct wire *wire, struct error *error)
{
	if (!call->body.ended || call->stream.begun) {
		error_set(error, ERROR_INVALID, "a request with a body cannot be upgraded");
		return NULL;
	}
	call->reply.status = MHD_HTTP_SWITCHING_PROTOCOLS;
	call->reply.upgraded = true;
	*wire = (struct wire){ call->connection->fd, call->connection, receive_from_client, send_to_client };

	GString *reply = g_string_new("HTTP/1.1 101 Switching Protocols\r\n");
	for (const struct http_field *field = (void *)call->reply.headers->data; field->name; field++)
		g_string_append_printf(reply, "%s: %s\r\n", field->name, field->value);
	return g_string_append(reply, "\r\n");
}

int http_upgrade_to_socket(struct http_call *call, const struct transport *server, const void *first,
			   size_t size, struct error *error)
{
	struct wire client;
	g_autoptr(GString) down = wire_upgrade(call, &client, error);
	if (!down)
		return -1;
	g_autoptr(GString) up = g_string_new(NULL);
	g_string_append_len(down, first, (gssize)size);
	relay_both_ways(&client, server, up, down);
	return 0;
}
