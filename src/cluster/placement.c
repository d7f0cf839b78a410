/*
 * Routing a request that makes something, so that its name stays unique. Each name has a home, a server that
 * is chosen by hash. Requests that claim the name go one at a time there, and each first asks all servers
 * whether they have it. The resource itself may be made anywhere (choose_server.c). While a home does not
 * answer, the next server by hash stands in for it.
 */
#include <inttypes.h>
#include <poll.h>

#include "base/cleanup.h"
#include "cluster/internal.h"

enum {
	NAME_LOCK_POLL_MS = 20,
	NAMING_BODY_BYTES = 4 << 20,
};

static int route_to_maker(struct http_call *call, const struct placement *placement, struct error *error)
{
	return placement->source.name ? routing_to_holder(call, placement->source, error)
				      : choose_server(call, placement, error);
}

/*
 * For a name that is taken: @holder, which has it, answers the request. But if the request is to copy a
 * sandbox on another server, that is a conflict.
 */
static int defer_to_holder(struct http_call *call, const struct placement *placement, unsigned holder,
			   struct error *error)
{
	struct servers owner = { 0 };
	if (placement->source.name)
		owner = resource_holders(cluster_of(call), api_tenant(call), placement->source, &(int){ 0 });
	if (owner.count == 0 || owner.numbers[0] == holder)
		return forward_request(call, holder, error);
	return fail(error, ERROR_CONFLICT, "a %s on server %u is already named \"%.128s\"; delete it first",
		    resource_noun(placement->claims[0].kind), holder, placement->claims[0].name);
}

/* A lock on one name, at the name's home. */
struct name_lock {
	struct cluster *cluster;
	char *name;
	bool is_held;
};

static void name_lock_try(struct name_lock *lock)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock->cluster->lock);
	lock->is_held = !g_hash_table_contains(lock->cluster->locked_names, lock->name);
	if (lock->is_held)
		g_hash_table_add(lock->cluster->locked_names, lock->name);
}

static void name_lock_release(struct name_lock *lock)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock->cluster->lock);
	if (lock->is_held)
		g_hash_table_remove(lock->cluster->locked_names, lock->name);
	lock->is_held = false;
}

static enum presence look_up_claims(struct http_call *call, const struct placement *placement,
				    unsigned number)
{
	return name_digests_look_up(cluster_of(call), number, api_tenant(call), placement->claims,
				    LENGTH(placement->claims));
}

/*
 * The name's lock is held for the whole request, which may go on to run code. So a request that waits for the
 * lock keeps looking for the name, and goes to its holder as soon as there is one.
 */
static int route_at_home(struct http_call *call, const struct placement *placement, struct resource claim,
			 struct error *error)
{
	g_autofree char *name =
		g_strdup_printf("%" PRIu64 " %d %s", api_tenant(call), claim.kind, claim.name);
	cleanup_with(name_lock_release) struct name_lock lock = { cluster_of(call), name };
	do {
		name_lock_try(&lock);
		struct location found = resources_claim(lock.cluster, api_tenant(call), placement->claims,
							LENGTH(placement->claims));
		if (found.holder != NO_SERVER) {
			name_lock_release(&lock);
			return defer_to_holder(call, placement, found.holder, error);
		}
		if (found.missing != NO_SERVER &&
		    (placement->is_implied ||
		     look_up_claims(call, placement, found.missing) == PRESENCE_PRESENT))
			return fail_unlocated(call, claim, found.missing, error);
		if (lock.is_held)
			return route_to_maker(call, placement, error);
	} while (poll(&(struct pollfd){ http_hangup_fd(call), POLLRDHUP }, 1, NAME_LOCK_POLL_MS) <= 0);
	return fail(error, ERROR_CANCELLED, "the client has gone");
}

/* NOT_TAKEN if the home does not answer, and another may stand in. */
static int forward_to_home(struct http_call *call, const struct placement *placement, struct resource claim,
			   unsigned home, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	int status = member_is_silent(cluster, home) ? NOT_TAKEN : forward_try(call, home, HOP_HOME, error);
	if (status != NOT_TAKEN)
		return status;
	/*
	 * Unless it is a copy, a resource is most often made at its home. So another server may stand in only
	 * if the home is known not to have the name.
	 */
	if (placement->source.name || look_up_claims(call, placement, home) == PRESENCE_ABSENT)
		return NOT_TAKEN;
	int holder = resources_locate(cluster, api_tenant(call), placement->claims, LENGTH(placement->claims))
			     .holder;
	return holder == NO_SERVER ? fail_unlocated(call, claim, (int)home, error)
				   : defer_to_holder(call, placement, holder, error);
}

int routing_place(struct http_call *call, const struct placement *placement, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	struct resource claim = placement->claims[placement->claims[0].name ? 0 : 1];
	if (!claim.name)
		return route_to_maker(call, placement, error);
	if (resources_any_here(cluster, api_tenant(call), placement->claims, LENGTH(placement->claims)))
		return defer_to_holder(call, placement, cluster->config.number, error);
	bool is_lost[CLUSTER_MAX_SERVERS] = { 0 };
	for (;;) {
		unsigned home = members_home(cluster, api_tenant(call), claim.name, is_lost);
		if (home == cluster->config.number || hop_of(call) == HOP_HOME)
			return route_at_home(call, placement, claim, error);
		int status = forward_to_home(call, placement, claim, home, error);
		if (status != NOT_TAKEN)
			return status;
		is_lost[home] = true;
	}
}

static int routing_copy(struct http_call *call, enum resource_kind made, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, NAMING_BODY_BYTES, error);
	const struct placement placement = { { resource_in(body, "name", made) },
					     .source = { RESOURCE_SANDBOX, http_param(call, "id") } };
	return body ? routing_place(call, &placement, error) : -1;
}

int routing_fork(struct http_call *call, struct error *error)
{
	return routing_copy(call, RESOURCE_SANDBOX, error);
}

int routing_snapshot(struct http_call *call, struct error *error)
{
	return routing_copy(call, RESOURCE_SNAPSHOT, error);
}

/* A tenant's volumes are kept together, so that a sandbox can mount several. */
int routing_new_volume(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) body = routing_peek(call, NAMING_BODY_BYTES, error);
	const struct placement placement = { { resource_in(body, "name", RESOURCE_VOLUME) },
					     .needs = { { RESOURCE_ANY_VOLUME, "" } },
					     .takes_no_capacity = true };
	return body ? routing_place(call, &placement, error) : -1;
}
