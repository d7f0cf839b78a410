/* A connected, non-blocking socket, with or without TLS. One thread at a time may use it. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* For both ends of TLS by a pre-shared key. ECDHE gives forward secrecy, should the key leak. */
#define TLS_PSK_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-GROUP-ALL:+GROUP-X25519"

struct tls_psk {
	unsigned char bytes[32];
};

struct transport {
	int fd;
	gnutls_session_t tls; /* or NULL */
};

/*
 * These return as send() and recv() do, errno included. After EAGAIN the same bytes must be sent again. With
 * room for 16 KiB, a receive takes a whole TLS record, so that polling the socket tells whether there is
 * more.
 */
ssize_t transport_send(const struct transport *transport, const void *data, size_t size);
ssize_t transport_receive(const struct transport *transport, void *buffer, size_t capacity);

/*
 * Does the client's side of the handshake. Fails unless the server has @key too. The deadline is of
 * base/clock.h.
 */
int transport_start_tls(struct transport *transport, const struct tls_psk *key, int64_t deadline_us,
			struct error *error);

/* Closes the socket, and frees the session that transport_start_tls made, even if that failed. */
void transport_close(struct transport *transport);
