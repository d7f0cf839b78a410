#include "http/server.h"

#include <stdlib.h>

#include "http/call.h"
#include "http/listen.h"

/* How many connections are accepted past the limit, only to be answered with 429. */
#define REFUSAL_SLOTS 256

/* Holds a request's line and headers, and so limits them; the rest buffers bodies. */
#define CONNECTION_BUFFER_BYTES ((size_t)64 * 1024)

struct http_server {
	struct http_server_options options;
	struct listener listener;
	GPtrArray *allowed_hosts;
	char *url, *certificate, *key;
	struct MHD_Daemon *daemon;
	struct connection_table *connections;
	bool is_quiesced; /* it accepts no more connections */
};

static int load_tls(struct http_server *server, struct error *error)
{
	const struct http_server_options *options = &server->options;
	if (!options->tls_certificate_file && !options->tls_key_file)
		return 0;
	if (!options->tls_certificate_file || !options->tls_key_file)
		return fail(error, ERROR_INVALID, "TLS needs both a certificate and a key");

	g_autoptr(GError) cause = NULL;
	if (!g_file_get_contents(options->tls_certificate_file, &server->certificate, NULL, &cause) ||
	    !g_file_get_contents(options->tls_key_file, &server->key, NULL, &cause))
		return fail(error, ERROR_INVALID, "set up TLS: %s", cause->message);
	return 0;
}

/* libmicrohttpd frees the copy. */
static int copy_psk(void *key, const struct MHD_Connection *mhd G_GNUC_UNUSED, const char *name G_GNUC_UNUSED,
		    void **copy, size_t *size)
{
	*size = sizeof(struct tls_psk);
	*copy = malloc(*size);
	if (!*copy)
		return -1;
	memcpy(*copy, key, *size);
	return 0;
}

static int start_daemon(struct http_server *server, struct error *error)
{
	struct MHD_OptionItem by_certificate[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, server->certificate },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, server->key },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
		{ MHD_OPTION_END },
	};
	struct MHD_OptionItem by_psk[] = {
		{ MHD_OPTION_HTTPS_CRED_TYPE, GNUTLS_CRD_PSK },
		{ MHD_OPTION_GNUTLS_PSK_CRED_HANDLER, (intptr_t)copy_psk, (void *)server->options.tls_psk },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PSK_PRIORITIES },
		{ MHD_OPTION_END },
	};
	struct MHD_OptionItem *tls = server->options.tls_psk ? by_psk : by_certificate;
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
	if (server->key || server->options.tls_psk)
		flags |= MHD_USE_TLS;
	else
		tls[0].option = MHD_OPTION_END;

	/* clang-format off */
	server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, exchange_on_request, NULL,
		MHD_OPTION_LISTEN_SOCKET, server->listener.fd,
		MHD_OPTION_CONNECTION_LIMIT, server->options.max_connections + REFUSAL_SLOTS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BUFFER_BYTES,
		MHD_OPTION_NOTIFY_CONNECTION, connection_table_on_change, server->connections,
		MHD_OPTION_URI_LOG_CALLBACK, exchange_on_target, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, exchange_on_completed, NULL,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	/* clang-format on */
	if (server->daemon)
		return 0;

	/*
	 * Whether a failed start closes the socket depends on the step that failed: better leak than close
	 * twice.
	 */
	server->listener.fd = -1;
	if (server->key)
		return fail(error, ERROR_INVALID,
			    "set up TLS: %s and %s are not a PEM certificate and its key",
			    server->options.tls_certificate_file, server->options.tls_key_file);
	return fail(error, ERROR_INTERNAL, "the HTTP server did not start");
}

static void copy_options(struct http_server *server, const struct http_server_options *given)
{
	struct http_server_options *options = &server->options;
	*options = *given;
	options->max_connections = given->max_connections ?: HTTP_DEFAULT_MAX_CONNECTIONS;
	options->idle_timeout_s = given->idle_timeout_s ?: HTTP_DEFAULT_IDLE_TIMEOUT_S;
	options->stall_timeout_s = given->stall_timeout_s ?: HTTP_DEFAULT_STALL_TIMEOUT_S;

	server->allowed_hosts = g_ptr_array_new();
	g_ptr_array_add(server->allowed_hosts, "localhost");
	g_ptr_array_add(server->allowed_hosts, "*.localhost");
	g_ptr_array_add(server->allowed_hosts, server->listener.host);
	for (const char *const *host = given->allowed_hosts; host && *host; host++)
		g_ptr_array_add(server->allowed_hosts, (char *)*host);
	g_ptr_array_add(server->allowed_hosts, NULL);
	options->allowed_hosts = (const char *const *)server->allowed_hosts->pdata;
}

static struct http_server *server_new(const struct http_server_options *options)
{
	struct http_server *server = g_new0(struct http_server, 1);
	server->listener.fd = -1;
	copy_options(server, options);
	server->connections = connection_table_new(&server->options);
	return server;
}

struct http_server *http_server_start(const struct http_server_options *options, struct error *error)
{
	struct http_server *server = server_new(options);
	if (load_tls(server, error) < 0 || listener_open(&server->listener, options->listen, error) < 0 ||
	    connection_table_start_sweeper(server->connections, error) < 0 ||
	    start_daemon(server, error) < 0) {
		http_server_stop(server, 0);
		return NULL;
	}
	server->url = g_strdup_printf("%s://%s:%d", server->key ? "https" : "http", server->listener.host,
				      server->listener.port);
	return server;
}

const char *http_server_url(const struct http_server *server)
{
	return server->url;
}

void http_server_drain(struct http_server *server, int64_t deadline_us)
{
	if (!server)
		return;
	if (server->daemon && !server->is_quiesced) {
		server->is_quiesced = true;
		MHD_quiesce_daemon(server->daemon);
		/* The socket may not be closed while the daemon runs, but it must stop queueing clients. */
		shutdown(server->listener.fd, SHUT_RDWR);
	}
	connection_table_drain(server->connections, deadline_us);
}

void http_server_stop(struct http_server *server, int64_t grace_ms)
{
	if (!server)
		return;
	int64_t deadline_us = clock_now_us() + grace_ms * 1000;
	http_server_drain(server, deadline_us);
	connection_table_hang_up(server->connections, deadline_us);
	if (server->daemon)
		MHD_stop_daemon(server->daemon);

	if (server->listener.fd >= 0)
		close(server->listener.fd);
	connection_table_free(server->connections);
	g_ptr_array_unref(server->allowed_hosts);
	g_free(server->certificate);
	g_free(server->key);
	g_free(server->url);
	g_free(server);
}
