/*
 * Connections between servers, kept for reuse. Before anything else is sent on one, each end signs a word of
 * the other's choosing with the cluster's secret: the called server in its reply to the handshake, and the
 * caller in a ticket on each later request, which is worth nothing on another connection. The called server
 * also signs the address that it was reached at. So no key or ticket goes to a stranger who has inherited an
 * address, even one who passes the handshake on to where the server is now.
 */
#include <netdb.h>
#include <poll.h>
#include <string.h>

#include "api/cluster/internal.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "engine/sandbox/tokens.h"
#include "engine/serve/serving.h"
#include "net/listen.h"
#include "net/proxy.h"

/* Signed in place of its address by a server that listens on all, and may be behind a mapped port. */
#define ANY_ADDRESS "any"

enum {
	NONCE_DIGITS = 32,
	MAX_IDLE_LINKS = 32,
	/* Well short of when the other end hangs up, which could cross with a request. */
	MAX_IDLE_US = HTTP_DEFAULT_IDLE_TIMEOUT_S / 4 * G_USEC_PER_SEC,
};

static char *sign(const struct cluster *cluster, const char *role, unsigned called, const char *nonce)
{
	const char *secret = cluster->config.secret;
	g_autofree char *claim = g_strdup_printf("%s %u %s", role, called, nonce);
	return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret, strlen(secret), claim,
					 -1);
}

static char *prove(const struct cluster *cluster, unsigned called, const char *address, const char *nonce)
{
	g_autofree char *role = g_strconcat("called-at-", address, NULL);
	return sign(cluster, role, called, nonce);
}

/* The address of the called server's end of @fd, the same from both ends; NULL on failure. */
static char *called_address(int fd, bool is_called)
{
	struct sockaddr_storage storage;
	struct sockaddr *address = (struct sockaddr *)&storage;
	socklen_t size = sizeof(storage);
	char host[NI_MAXHOST], port[NI_MAXSERV];
	if ((is_called ? getsockname(fd, address, &size) : getpeername(fd, address, &size)) < 0 ||
	    getnameinfo(address, size, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return NULL;
	/* After a % comes this machine's own name for the interface. */
	return g_strdup_printf("%.*s:%s", (int)strcspn(host, "%"), host, port);
}

static bool is_proof(const struct link *link, const char *proof, const char *address, const char *nonce)
{
	g_autofree char *expected = address ? prove(link->cluster, link->number, address, nonce) : NULL;
	return expected && tokens_match(proof, expected);
}

int link_answer_handshake(struct http_call *call, struct error *error)
{
	const struct cluster *cluster = cluster_of(call);
	g_autofree char *address = cluster_own_address(cluster) ? called_address(http_hangup_fd(call), true)
								: g_strdup(ANY_ADDRESS);
	if (!address)
		return fail_errno(error, "read this connection's address");
	g_autofree char *proof =
		prove(cluster, cluster->config.number, address, http_query(call, "nonce") ?: "");
	return http_reply_json(
		call, 200, json_pack("{ss ss}", "proof", proof, "nonce", http_connection_nonce(call)), error);
}

int link_check_ticket(struct http_call *call, struct error *error)
{
	const struct cluster *cluster = cluster_of(call);
	g_autofree char *ticket =
		sign(cluster, "caller", cluster->config.number, http_connection_nonce(call));
	const char *header = http_header(call, HTTP_PEER_HEADER);
	if (header && header[0] && tokens_match(header + 1, ticket))
		return 0;
	return fail(error, ERROR_DENIED, "this port is only for the cluster's other servers");
}

char *link_header(const struct link *link, enum hop hop)
{
	return g_strdup_printf(HTTP_PEER_HEADER ": %c%s\r\n", hop, link->ticket);
}

static int shake_hands(struct link *link, const char *address, int64_t deadline_us, struct error *error)
{
	g_autofree char *nonce = token_new("", NONCE_DIGITS);
	g_autofree char *target = g_strconcat(CLUSTER_PATH "handshake?nonce=", nonce, NULL);
	struct round_trip trip = { "GET", target, PEER_HOST_HEADER, .reply_limit_bytes = 4096,
				   .deadline_us = deadline_us };
	g_autoptr(GString) text = round_trip_run(&trip, link->fd, error);
	if (!text)
		return fail_context(error, "call %s", address);

	g_autoptr(json_t) reply = json_loadb(text->str, text->len, 0, NULL);
	const char *proof = NULL, *theirs = NULL;
	if (json_unpack(reply, "{ss ss}", "proof", &proof, "nonce", &theirs) < 0)
		return fail(error, ERROR_UNAVAILABLE, "%s answered the handshake with status %d", address,
			    trip.status);
	g_autofree char *reached = called_address(link->fd, false);
	if (!is_proof(link, proof, reached, nonce) && !is_proof(link, proof, ANY_ADDRESS, nonce))
		return fail(
			error, ERROR_UNAVAILABLE,
			"%s has another number or SANDLOT_CLUSTER_SECRET, or is not the address that the server listens on",
			address);
	link->ticket = sign(link->cluster, "caller", link->number, theirs);
	return 0;
}

static void link_free(void *pointer)
{
	struct link *link = pointer;
	close_fd(&link->fd);
	g_free(link->ticket);
	g_free(link);
}

static bool is_stale(const struct link *link)
{
	return clock_now_us() - link->used_us > MAX_IDLE_US ||
	       poll(&(struct pollfd){ link->fd, POLLIN }, 1, 0) != 0;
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
	*link = (struct link){ cluster, number, fd };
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
	int64_t deadline_us = deadline_after_ms(ANSWER_PATIENCE_MS);
	int fd = address_connect(address, deadline_us, error);
	if (fd < 0)
		return NULL;
	link = link_new(cluster, number, fd);
	if (shake_hands(link, address, deadline_us, error) < 0)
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
		shutdown(((struct link *)each->data)->fd, SHUT_RDWR);
}
