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
	MAX_IDLE_LINKS = 32,
	/* Well short of when the other end hangs up, which could cross with a request. */
	MAX_IDLE_US = HTTP_DEFAULT_IDLE_TIMEOUT_S / 4 * G_USEC_PER_SEC,
};

struct tls_psk url_key(const struct cluster *cluster, unsigned called)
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

static int start_tls(struct link *link, const char *address, int64_t deadline_us, struct error *error)
{
	const struct tls_psk key = url_key(link->cluster, link->number);
	if (transport_start_tls(&link->transport, &key, deadline_us, error) == 0)
		return 0;
	if (error->kind != ERROR_DENIED)
		return fail_context(error, "call %s", address);
	error->kind = ERROR_UNAVAILABLE;
	return fail_context(error,
			    "%s failed TLS's handshake, as when its number or SANDLOT_CLUSTER_SECRET differs",
			    address);
}

static void link_free(void *pointer)
{
	struct link *link = pointer;
	transport_close(&link->transport);
	g_free(link);
}

static bool is_stale(const struct link *link)
{
	return clock_now_us() - link->used_us > MAX_IDLE_US ||
	       poll(&(struct pollfd){ link->transport.fd, POLLIN }, 1, 0) != 0;
}

static struct link *take_idle(struct cluster *cluster, unsigned number)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct member *member = &cluster->members[number];
	struct link *link;
	while ((link = g_queue_pop_head(&member->idle)) && is_stale(link))
		link_free(link);
	if (link) {
		link->is_reusable = false;
		g_queue_push_head(&member->busy, link);
	}
	return link;
}

static struct link *link_new(struct cluster *cluster, unsigned number, int fd)
{
	struct link *link = g_new(struct link, 1);
	*link = (struct link){ cluster, number, { fd } };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	g_queue_push_head(&cluster->members[number].busy, link);
	return link;
}

struct link *link_take(struct cluster *cluster, unsigned number, struct error *error)
{
	/* What was kept from before a server fell silent may lead nowhere. */
	struct link *link = member_is_silent(cluster, number) ? NULL : take_idle(cluster, number);
	if (link)
		return link;
	g_autofree char *address = member_address(cluster, number);
	int64_t deadline_us = deadline_after_ms(ANSWER_TIMEOUT_MS);
	int fd = address_connect(address, deadline_us, error);
	if (fd < 0)
		return NULL;
	link = link_new(cluster, number, fd);
	if (start_tls(link, address, deadline_us, error) < 0)
		link_release(&link);
	return link;
}

void link_release(struct link **held)
{
	struct link *link = g_steal_pointer(held);
	if (!link)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&link->cluster->lock);
	struct member *member = &link->cluster->members[link->number];
	g_queue_remove(&member->busy, link);
	link->used_us = clock_now_us();
	if (link->is_reusable && member->idle.length < MAX_IDLE_LINKS)
		g_queue_push_head(&member->idle, link);
	else
		link_free(link);
}

void links_cut(struct member *member)
{
	g_queue_clear_full(&member->idle, link_free);
	for (const GList *each = member->busy.head; each; each = each->next)
		shutdown(((struct link *)each->data)->transport.fd, SHUT_RDWR);
}
