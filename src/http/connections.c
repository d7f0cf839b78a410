/*
 * A server's open connections: counting them and their calls, hanging up on those that time out, and waiting
 * for calls when the server stops.
 */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>

#include "http/call.h"

#define REFUSAL_TIMEOUT_MS 2000
#define SWEEP_INTERVAL_MS 500

struct connection_table {
	const struct http_server_options *options;
	pthread_t sweeper;
	bool has_sweeper;

	pthread_mutex_t lock; /* guards all below */
	pthread_cond_t changed;
	GHashTable *connections;
	unsigned within_limit_count;
	unsigned calls[STOP_WAIT_COUNT]; /* under way; those of WAIT_NOTHING are not counted */
	bool stopping;
};

struct connection_table *connection_table_new(const struct http_server_options *options)
{
	struct connection_table *table = g_new0(struct connection_table, 1);
	table->options = options;
	table->connections = g_hash_table_new(NULL, NULL);

	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&table->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pthread_mutex_init(&table->lock, NULL);
	return table;
}

void connection_table_free(struct connection_table *table)
{
	pthread_cond_destroy(&table->changed);
	pthread_mutex_destroy(&table->lock);
	g_hash_table_unref(table->connections);
	g_free(table);
}

/* Returns false once the deadline has passed. */
static bool wait_for_change(struct connection_table *table, int64_t deadline_us)
{
	struct timespec until = { deadline_us / 1000000, deadline_us % 1000000 * 1000 };
	return pthread_cond_timedwait(&table->changed, &table->lock, &until) == 0;
}

bool connection_count_call(struct http_call *call, enum stop_wait wait)
{
	struct connection_table *table = call->connection->table;
	pthread_mutex_lock(&table->lock);
	table->calls[call->stop_wait] -= call->stop_wait != WAIT_NOTHING;
	table->calls[wait] += wait != WAIT_NOTHING;
	call->stop_wait = wait;
	bool open = !table->stopping;
	if (!open)
		pthread_cond_broadcast(&table->changed);
	pthread_mutex_unlock(&table->lock);
	return open;
}

static struct connection *connection_new(struct connection_table *table, struct MHD_Connection *mhd)
{
	struct connection *connection = g_new0(struct connection, 1);
	connection->table = table;
	connection->options = table->options;
	connection->mhd = mhd;
	connection->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

	pthread_mutex_lock(&table->lock);
	connection->over_limit = table->within_limit_count >= table->options->max_connections;
	if (connection->over_limit) {
		connection->deadline_us = deadline_after_ms(REFUSAL_TIMEOUT_MS);
	} else {
		table->within_limit_count++;
		connection_expect_progress(connection);
	}
	g_hash_table_add(table->connections, connection);
	pthread_mutex_unlock(&table->lock);
	return connection;
}

static void connection_free(struct connection *connection)
{
	struct connection_table *table = connection->table;
	pthread_mutex_lock(&table->lock);
	g_hash_table_remove(table->connections, connection);
	if (!connection->over_limit)
		table->within_limit_count--;
	pthread_mutex_unlock(&table->lock);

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

void connection_table_on_change(void *table, struct MHD_Connection *mhd, void **slot,
				enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		*slot = connection_new(table, mhd);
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
	struct connection_table *table = argument;
	pthread_mutex_lock(&table->lock);
	while (!table->stopping) {
		int64_t now_us = clock_now_us();
		g_hash_table_foreach(table->connections, hang_up_if_late, &now_us);
		wait_for_change(table, deadline_after_ms(SWEEP_INTERVAL_MS));
	}
	pthread_mutex_unlock(&table->lock);
	return NULL;
}

int connection_table_start_sweeper(struct connection_table *table, struct error *error)
{
	errno = pthread_create(&table->sweeper, NULL, sweep_timeouts, table);
	table->has_sweeper = errno == 0;
	return table->has_sweeper ? 0 : fail_errno(error, "start a thread");
}

static void hang_up(void *connection, void *value G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	shutdown(((struct connection *)connection)->fd, SHUT_RDWR);
}

void connection_table_drain(struct connection_table *table, int64_t deadline_us)
{
	pthread_mutex_lock(&table->lock);
	table->stopping = true;
	pthread_cond_broadcast(&table->changed);
	while (table->calls[WAIT_GRACE] && wait_for_change(table, deadline_us))
		continue;
	pthread_mutex_unlock(&table->lock);
}

void connection_table_hang_up(struct connection_table *table, int64_t deadline_us)
{
	pthread_mutex_lock(&table->lock);
	while (table->calls[WAIT_LAST_REPLY] && wait_for_change(table, deadline_us))
		continue;
	g_hash_table_foreach(table->connections, hang_up, NULL);
	pthread_mutex_unlock(&table->lock);
	if (table->has_sweeper)
		pthread_join(table->sweeper, NULL);
}
