#include "http/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>

#include "http/call.h"
#include "http/listen.h"

/* How many connections are accepted past the limit, only to be answered with 429. */
#define REFUSAL_SLOTS 256
#define REFUSAL_TIMEOUT_MS 2000
#define SWEEP_INTERVAL_MS 500

/* Holds a request's line and headers, and so limits them; the rest buffers bodies. */
#define CONNECTION_BUFFER_BYTES ((size_t)64 * 1024)

struct http_server {
	struct http_server_options options;
	struct listener listener;
	GPtrArray *allowed_hosts;
	char *url, *certificate, *key;
	struct MHD_Daemon *daemon;
	pthread_t sweeper;
	bool has_sweeper;

	pthread_mutex_t lock; /* guards all below */
	pthread_cond_t changed;
	GHashTable *connections;
	unsigned within_limit_count;
	unsigned calls[STOP_WAIT_COUNT]; /* under way; those of WAIT_NOTHING are not counted */
	bool stopping;
};

/* Returns false once the deadline has passed. */
static bool wait_for_change(struct http_server *server, int64_t deadline_us)
{
	struct timespec until = { deadline_us / 1000000, deadline_us % 1000000 * 1000 };
	return pthread_cond_timedwait(&server->changed, &server->lock, &until) == 0;
}

bool server_count_call(struct http_call *call, enum stop_wait wait)
{
	struct http_server *server = call->connection->server;
	pthread_mutex_lock(&server->lock);
	server->calls[call->stop_wait] -= call->stop_wait != WAIT_NOTHING;
	server->calls[wait] += wait != WAIT_NOTHING;
	call->stop_wait = wait;
	bool open = !server->stopping;
	if (!open)
		pthread_cond_broadcast(&server->changed);
	pthread_mutex_unlock(&server->lock);
	return open;
}

static struct connection *connection_new(struct http_server *server, struct MHD_Connection *mhd)
{
	struct connection *connection = g_new0(struct connection, 1);
	connection->server = server;
	connection->options = &server->options;
	connection->mhd = mhd;
	connection->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

	pthread_mutex_lock(&server->lock);
	connection->over_limit = server->within_limit_count >= server->options.max_connections;
	if (connection->over_limit) {
		connection->deadline_us = deadline_after_ms(REFUSAL_TIMEOUT_MS);
	} else {
		server->within_limit_count++;
		connection_expect_progress(connection);
	}
	g_hash_table_add(server->connections, connection);
	pthread_mutex_unlock(&server->lock);
	return connection;
}

static void connection_free(struct connection *connection)
{
	struct http_server *server = connection->server;
	pthread_mutex_lock(&server->lock);
	g_hash_table_remove(server->connections, connection);
	if (!connection->over_limit)
		server->within_limit_count--;
	pthread_mutex_unlock(&server->lock);

	fiber_free(connection->fiber);
	g_free(connection->target);
	g_free(connection);
}

struct transport connection_transport(const struct connection *connection)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(connection->mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION);
	return (struct transport){ connection->fd, info ? info->tls_session : NULL };
}

static void on_connection(void *server, struct MHD_Connection *mhd, void **slot,
			  enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		*slot = connection_new(server, mhd);
	else
		connection_free(*slot);
}

/* A whole reply is sent with no callback, so only the kernel knows when a byte last moved. */
static bool has_stalled(const struct connection *connection, int64_t now_us)
{
	int64_t timeout_ms = (int64_t)connection->stall_timeout_s * 1000;
	if (timeout_ms == 0 || now_us - connection->waiting_since_us < timeout_ms * 1000)
		return false;
	struct tcp_info info;
	return getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) < 0 ||
	       MIN(info.tcpi_last_data_sent, info.tcpi_last_data_recv) >= timeout_ms;
}

static void hang_up_if_late(void *key, void *value G_GNUC_UNUSED, void *now_us)
{
	struct connection *connection = key;
	if (connection->deadline_us < *(int64_t *)now_us || has_stalled(connection, *(int64_t *)now_us))
		shutdown(connection->fd, SHUT_RDWR);
}

/*
 * libmicrohttpd's own timeout will not do. It restarts with every byte, so a trickle would hold a connection
 * for ever; and since 1.0 a connection that has its own thread cannot change it.
 */
static void *sweep_timeouts(void *argument)
{
	struct http_server *server = argument;
	pthread_mutex_lock(&server->lock);
	while (!server->stopping) {
		int64_t now_us = clock_now_us();
		g_hash_table_foreach(server->connections, hang_up_if_late, &now_us);
		wait_for_change(server, deadline_after_ms(SWEEP_INTERVAL_MS));
	}
	pthread_mutex_unlock(&server->lock);
	return NULL;
}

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
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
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

static int start_sweeper(struct http_server *server, struct error *error)
{
	errno = pthread_create(&server->sweeper, NULL, sweep_timeouts, server);
	server->has_sweeper = errno == 0;
	return server->has_sweeper ? 0 : fail_errno(error, "start a thread");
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
	server->connections = g_hash_table_new(NULL, NULL);
	copy_options(server, options);

	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&server->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pthread_mutex_init(&server->lock, NULL);
	return server;
}

struct http_server *http_server_start(const struct http_server_options *options, struct error *error)
{
	struct http_server *server = server_new(options);
	if (load_tls(server, error) < 0 || listener_open(&server->listener, options->listen, error) < 0 ||
	    start_sweeper(server, error) < 0 || start_daemon(server, error) < 0) {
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

static void hang_up(void *connection, void *value G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	shutdown(((struct connection *)connection)->fd, SHUT_RDWR);
}

void http_server_drain(struct http_server *server, int64_t deadline_us)
{
	if (!server)
		return;
	if (server->daemon && !server->stopping) {
		MHD_quiesce_daemon(server->daemon);
		/* The socket may not be closed while the daemon runs, but it must stop queueing clients. */
		shutdown(server->listener.fd, SHUT_RDWR);
	}
	pthread_mutex_lock(&server->lock);
	server->stopping = true;
	pthread_cond_broadcast(&server->changed);
	while (server->calls[WAIT_GRACE] && wait_for_change(server, deadline_us))
		continue;
	pthread_mutex_unlock(&server->lock);
}

void http_server_stop(struct http_server *server, int64_t grace_ms)
{
	if (!server)
		return;
	int64_t deadline_us = clock_now_us() + grace_ms * 1000;
	http_server_drain(server, deadline_us);
	pthread_mutex_lock(&server->lock);
	while (server->calls[WAIT_LAST_REPLY] && wait_for_change(server, deadline_us))
		continue;
	g_hash_table_foreach(server->connections, hang_up, NULL);
	pthread_mutex_unlock(&server->lock);
	if (server->has_sweeper)
		pthread_join(server->sweeper, NULL);
	if (server->daemon)
		MHD_stop_daemon(server->daemon);

	if (server->listener.fd >= 0)
		close(server->listener.fd);
	pthread_cond_destroy(&server->changed);
	pthread_mutex_destroy(&server->lock);
	g_hash_table_unref(server->connections);
	g_ptr_array_unref(server->allowed_hosts);
	g_free(server->certificate);
	g_free(server->key);
	g_free(server->url);
	g_free(server);
}
