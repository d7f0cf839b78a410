/*
 * Where a new thing is made. A name is kept unique by its home, a server that is chosen by hash: requests
 * that claim it take turns there, and each asks all servers for it first. The thing itself may be made
 * anywhere.
 */
#include <inttypes.h>
#include <poll.h>

#include "api/cluster/internal.h"
#include "base/cleanup.h"

enum {
	TURN_POLL_MS = 20
};

static int offer_round(struct http_call *call, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	struct servers others = members_others(cluster);
	unsigned first = (unsigned)g_atomic_int_add(&cluster->next_offer, 1);
	for (unsigned i = 0; i < others.count; i++) {
		unsigned number = others.numbers[(first + i) % others.count];
		if (member_is_silent(cluster, number))
			continue;
		/* The body is at hand, so no limit applies. */
		http_body_peek(call, 0, error);
		int status = forward_try(call, number, HOP_OFFER, error);
		if (status != NOT_TAKEN)
			return status;
	}
	return NOT_TAKEN;
}

static int place_anywhere(struct http_call *call, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	bool had_room = cluster_has_room(cluster);
	if (had_room) {
		int status = http_serve(call, error);
		if (status == 0 || error->kind != ERROR_BUSY || http_reply_has_begun(call))
			return status;
	}
	int status = offer_round(call, error);
	if (status != NOT_TAKEN)
		return status;
	if (had_room || cluster_is_draining(cluster))
		return fail(error, ERROR_BUSY,
			    "no server has room for a sandbox; stop or delete one, or try again soon");
	/* Here it waits a little for room, as it would on a server that is alone. */
	http_body_peek(call, 0, error);
	return http_serve(call, error);
}

/* Sets *@holder to the server that has all that the request needs, if any is to be found. */
static int locate_needs(struct http_call *call, const struct placement *placement, int *holder,
			struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	const char *first = NULL;
	for (const struct holding *need = placement->needs; need < placement->needs + placement->need_count;
	     need++) {
		struct whereabouts found = { holding_owner(cluster, *need), NO_SERVER };
		if (found.holder == NO_SERVER && need->name)
			found = holdings_locate(cluster, api_tenant(call), need, 1);
		if (found.holder == NO_SERVER && found.missing != NO_SERVER)
			return fail_unlocated(call, *need, found.missing, error);
		if (found.holder == NO_SERVER)
			continue;
		if (first && found.holder != *holder)
			return fail(
				error, ERROR_CONFLICT,
				"\"%.128s\" is on server %d and \"%.128s\" on server %d, so no sandbox can have both",
				first, *holder, need->name, found.holder);
		first = need->name;
		*holder = found.holder;
	}
	return 0;
}

static int place(struct http_call *call, const struct placement *placement, struct error *error)
{
	int holder = NO_SERVER;
	if (locate_needs(call, placement, &holder, error) < 0)
		return -1;
	return holder == NO_SERVER ? place_anywhere(call, error) : forward(call, holder, error);
}

struct turn {
	struct cluster *cluster;
	char *name;
	bool is_held;
};

static void turn_try(struct turn *turn)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&turn->cluster->lock);
	turn->is_held = !g_hash_table_contains(turn->cluster->claimed, turn->name);
	if (turn->is_held)
		g_hash_table_add(turn->cluster->claimed, turn->name);
}

static void turn_end(struct turn *turn)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&turn->cluster->lock);
	if (turn->is_held)
		g_hash_table_remove(turn->cluster->claimed, turn->name);
	turn->is_held = false;
}

/* A turn lasts as long as its request, which may go on to run code. So those who wait look for the name
 * again. */
static int place_at_home(struct http_call *call, const struct placement *placement, struct holding claim,
			 struct error *error)
{
	g_autofree char *name =
		g_strdup_printf("%" PRIu64 " %d %s", api_tenant(call), claim.kind, claim.name);
	cleanup_with(turn_end) struct turn turn = { cluster_of(call), name };
	do {
		turn_try(&turn);
		struct whereabouts found = holdings_locate(turn.cluster, api_tenant(call), placement->claims,
							   LENGTH(placement->claims));
		if (found.holder != NO_SERVER) {
			turn_end(&turn);
			return forward(call, found.holder, error);
		}
		if (placement->is_implied && found.missing != NO_SERVER)
			return fail_unlocated(call, claim, found.missing, error);
		if (turn.is_held)
			return place(call, placement, error);
	} while (poll(&(struct pollfd){ http_hangup_fd(call), POLLRDHUP }, 1, TURN_POLL_MS) <= 0);
	return fail(error, ERROR_CANCELLED, "the client has gone");
}

static int send_home(struct http_call *call, const struct placement *placement, struct holding claim,
		     unsigned home, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	int status = member_is_silent(cluster, home) ? NOT_TAKEN : forward_try(call, home, HOP_HOME, error);
	if (status != NOT_TAKEN)
		return status;
	int holder = holdings_locate(cluster, api_tenant(call), placement->claims, LENGTH(placement->claims))
			     .holder;
	return holder == NO_SERVER ? fail_unlocated(call, claim, (int)home, error)
				   : forward(call, holder, error);
}

int steer_to_room(struct http_call *call, const struct placement *placement, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	struct holding claim = placement->claims[placement->claims[0].name ? 0 : 1];
	if (!claim.name)
		return place(call, placement, error);
	if (holdings_are_here(cluster, api_tenant(call), placement->claims, LENGTH(placement->claims)))
		return http_serve(call, error);
	unsigned home = members_home(cluster, api_tenant(call), claim.name);
	if (home == cluster->config.number || hop_of(call) == HOP_HOME)
		return place_at_home(call, placement, claim, error);
	return send_home(call, placement, claim, home, error);
}
