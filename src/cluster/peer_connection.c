/*
 * Connections between servers, kept for reuse. Each is TLS with a pre-shared key, which is derived from the
 * cluster's secret and the called server's number. So both ends have proved that they know the secret before
 * a request is sent, and a server that has inherited another's address is not taken for it.
 */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cluster/internal.h"
#include "http/listen.h"
#include "http/proxy.h"

enum {
	MAX_IDLE_CONNECTIONS = 32,
	/* Well short of when the other end hangs up, which could cross with a request. */
	MAX_IDLE_US = HTTP_DEFAULT_IDLE_TIMEOUT_S / 4 * G_USEC_PER_SEC,
};

struct tls_psk peer_tls_key(const struct cluster *cluster, unsigned called)
{
	const char *secret = cluster->config.secret;
	g_autofree char *purpose = g_strdup_printf("tls %u", called);
	g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, (const guchar *)secret, strlen(secret));
	g_hmac_update(hmac, (const guchar *)purpose, -1);
	struct tls_psk key;
	g_hmac_get_digest(hmac, key.bytes, &(gsize){ sizeof(key.bytes) });
	return key;
}

char *hop_header(enum hop hop)
{
	return g_strdup_printf(HTTP_PEER_HEADER ": %c\r\n", hop);
}

static int start_tls(struct peer_connection *connection, const char *address, int64_t deadline_us,
		     struct error *error)
{
	const struct tls_psk key = peer_tls_key(connection->cluster, connection->number);
	if (transport_start_tls(&connection->transport, &key, deadline_us, error) == 0)
		return 0;
	if (error->kind != ERROR_DENIED)
		return fail_context(error, "call %s", address);
	error->kind = ERROR_UNAVAILABLE;
	return fail_context(error,
			    "%s failed TLS's handshake, as when its number or SANDLOT_CLUSTER_SECRET differs",
			    address);
}

static void peer_connection_free(void *pointer)
{
	struct peer_connection *connection = pointer;
	transport_close(&connection->transport);
	g_free(connection);
}

static bool is_stale(const struct peer_connection *connection)
{
	return clock_now_us() - connection->used_us > MAX_IDLE_US ||
	       poll(&(struct pollfd){ connection->transport.fd, POLLIN }, 1, 0) != 0;
}

static struct peer_connection *take_idle(struct cluster *cluster, unsigned number)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct member *member = &cluster->members[number];
	struct peer_connection *connection;
	while ((connection = g_queue_pop_head(&member->idle)) && is_stale(connection))
		peer_connection_free(connection);
	if (connection) {
		connection->is_reusable = false;
		g_queue_push_head(&member->busy, connection);
	}
	return connection;
}

static struct peer_connection *peer_connection_new(struct cluster *cluster, unsigned number, int fd)
{
	struct peer_connection *connection = g_new(struct peer_connection, 1);
	*connection = (struct peer_connection){ cluster, number, { fd } };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	g_queue_push_head(&cluster->members[number].busy, connection);
	return connection;
}

struct peer_connection *peer_connection_take(struct cluster *cluster, unsigned number, struct error *error)
{
	/* A connection that was kept from before the server fell silent may lead nowhere. */
	struct peer_connection *connection =
		member_is_silent(cluster, number) ? NULL : take_idle(cluster, number);
	if (connection)
		return connection;
	g_autofree char *address = member_address(cluster, number);
	int64_t deadline_us = deadline_after_ms(RPC_TIMEOUT_MS);
	int fd = address_connect(address, deadline_us, error);
	if (fd < 0)
		return NULL;
	connection = peer_connection_new(cluster, number, fd);
	if (start_tls(connection, address, deadline_us, error) < 0)
		peer_connection_release(&connection);
	return connection;
}

void peer_connection_release(struct peer_connection **held)
{
	struct peer_connection *connection = g_steal_pointer(held);
	if (!connection)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&connection->cluster->lock);
	struct member *member = &connection->cluster->members[connection->number];
	g_queue_remove(&member->busy, connection);
	connection->used_us = clock_now_us();
	if (connection->is_reusable && member->idle.length < MAX_IDLE_CONNECTIONS)
		g_queue_push_head(&member->idle, connection);
	else
		peer_connection_free(connection);
}

void peer_connections_cut(struct member *member)
{
	g_queue_clear_full(&member->idle, peer_connection_free);
	for (const GList *each = member->busy.head; each; each = each->next)
		shutdown(((struct peer_connection *)each->data)->transport.fd, SHUT_RDWR);
}
