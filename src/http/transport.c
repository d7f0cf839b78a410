#include "http/transport.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"

/* TLS sends a key's name in the clear. A server of ours has one key, and takes any name for it. */
#define PSK_NAME "sandlot"

/*
 * Turns a GnuTLS error into errno. An end of input without TLS's close_notify stays an error, since anyone on
 * the network can cause one.
 */
static ssize_t with_errno(ssize_t code)
{
	if (code >= 0)
		return code;
	errno = code == GNUTLS_E_AGAIN || code == GNUTLS_E_INTERRUPTED ? EAGAIN : ECONNRESET;
	return -1;
}

ssize_t transport_send(const struct transport *transport, const void *data, size_t size)
{
	return transport->tls ? with_errno(gnutls_record_send(transport->tls, data, size))
			      : send(transport->fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

ssize_t transport_receive(const struct transport *transport, void *buffer, size_t capacity)
{
	return transport->tls ? with_errno(gnutls_record_recv(transport->tls, buffer, capacity))
			      : recv(transport->fd, buffer, capacity, MSG_DONTWAIT);
}

/* The session has no credentials for certificates, so a server that offers one in place of the key fails. */
static int open_session(struct transport *transport, const struct tls_psk *key)
{
	gnutls_session_t session = NULL;
	int code =
		gnutls_init(&session, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS);
	if (code < 0)
		return code;
	transport->tls = session;
	gnutls_transport_set_int(session, transport->fd);

	gnutls_psk_client_credentials_t credentials = NULL;
	code = gnutls_psk_allocate_client_credentials(&credentials);
	if (code < 0)
		return code;
	gnutls_session_set_ptr(session, credentials);
	const gnutls_datum_t datum = { (unsigned char *)key->bytes, sizeof(key->bytes) };
	code = gnutls_psk_set_client_credentials(credentials, PSK_NAME, &datum, GNUTLS_PSK_KEY_RAW);
	if (code == 0)
		code = gnutls_credentials_set(session, GNUTLS_CRD_PSK, credentials);
	return code < 0 ? code : gnutls_priority_set_direct(session, TLS_PSK_PRIORITIES, NULL);
}

int transport_start_tls(struct transport *transport, const struct tls_psk *key, int64_t deadline_us,
			struct error *error)
{
	int code = open_session(transport, key);
	if (code < 0)
		return fail(error, ERROR_INTERNAL, "set up TLS: %s", gnutls_strerror(code));
	while ((code = gnutls_handshake(transport->tls)) < 0) {
		if (gnutls_error_is_fatal(code))
			return fail(error, ERROR_DENIED, "%s", gnutls_strerror(code));
		struct pollfd watch = { transport->fd,
					gnutls_record_get_direction(transport->tls) ? POLLOUT : POLLIN };
		if (clock_now_us() >= deadline_us ||
		    TEMP_FAILURE_RETRY(poll(&watch, 1, deadline_poll_ms(deadline_us))) <= 0)
			return fail(error, ERROR_TIMEOUT, "no reply to TLS's handshake came in time");
	}
	return 0;
}

void transport_close(struct transport *transport)
{
	if (transport->tls) {
		gnutls_psk_client_credentials_t credentials = gnutls_session_get_ptr(transport->tls);
		gnutls_deinit(transport->tls);
		if (credentials)
			gnutls_psk_free_client_credentials(credentials);
	}
	transport->tls = NULL;
	close_fd(&transport->fd);
}
