/*
 * A wire is the byte stream beneath a WebSocket, with or without TLS: either a server's upgraded connection,
 * or one that libcurl has opened. Only src/http and its fuzz target include this.
 */
#pragma once

#include "http/client.h"

/* receive() and send() return the bytes moved, 0 if they would have to wait for @fd, or -1 at the end. */
struct wire {
	int fd;
	void *context;
	ssize_t (*receive)(void *context, char *buffer, size_t capacity);
	ssize_t (*send)(void *context, const char *data, size_t size);
	void (*close)(void *context); /* may be NULL */
};

/* websocket.c: takes over @wire, whose handshake is done. */
struct websocket *websocket_new(const struct wire *wire, bool is_client, size_t limit_bytes,
				unsigned stall_timeout_s);

/* upgrade.c: takes over the call's connection. Returns the 101 reply, for the caller to send and to free. */
GString *wire_upgrade(struct http_call *call, struct wire *wire, struct error *error);

/* client.c: connects to the request's host, as http_fetch() would, and sends nothing. */
int wire_connect(const struct http_request *request, struct wire *wire, struct error *error);
