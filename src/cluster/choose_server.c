/* Choosing a server for something new: one that has what it is made from, and capacity for it. */
#include "base/cleanup.h"
#include "cluster/internal.h"

enum {
	MAX_NEEDS = 128 /* more mounts than a sandbox may have */
};

struct needs {
	size_t count;
	struct resource each[MAX_NEEDS];
};

static void add_need(struct needs *needs, struct resource need)
{
	if (need.name && needs->count < MAX_NEEDS)
		needs->each[needs->count++] = need;
}

static struct needs needs_of(const struct placement *placement)
{
	struct needs needs = { 0 };
	for (size_t i = 0; i < LENGTH(placement->needs); i++)
		add_need(&needs, placement->needs[i]);
	for (size_t i = 0; i < json_array_size(placement->mounts); i++)
		add_need(&needs, resource_in(json_array_get(placement->mounts, i), placement->mount_member,
					     RESOURCE_VOLUME));
	return needs;
}

static bool are_all_here(struct http_call *call, const struct needs *needs)
{
	for (size_t i = 0; i < needs->count; i++)
		if (!resources_any_here(cluster_of(call), api_tenant(call), &needs->each[i], 1))
			return false;
	return true;
}

static void intersect(struct servers *servers, const struct servers *others)
{
	unsigned kept = 0;
	for (unsigned i = 0; i < servers->count; i++)
		for (unsigned j = 0; j < others->count; j++)
			if (servers->numbers[i] == others->numbers[j]) {
				servers->numbers[kept++] = others->numbers[j];
				break;
			}
	servers->count = kept;
}

/*
 * Finds the servers that have all of @needs. Leaves @suitable empty if any server will do. A need that no
 * server has is for the door's handler to refuse.
 */
static int find_suitable(struct http_call *call, const struct needs *needs, struct servers *suitable,
			 struct error *error)
{
	const char *first = NULL;
	for (const struct resource *need = needs->each; need < needs->each + needs->count; need++) {
		int missing = NO_SERVER;
		struct servers holders =
			resource_holders(cluster_of(call), api_tenant(call), *need, &missing);
		if (holders.count == 0 && missing != NO_SERVER && need->kind != RESOURCE_ANY_VOLUME)
			return fail_unlocated(call, *need, missing, error);
		if (holders.count == 0)
			continue;
		if (!first) {
			first = need->name;
			*suitable = holders;
		}
		intersect(suitable, &holders);
		if (suitable->count == 0)
			return fail(
				error, ERROR_CONFLICT,
				"\"%.128s\" and \"%.128s\" are on different servers, so no sandbox can have both",
				first, need->name);
	}
	return 0;
}

static void rewind_body(struct http_call *call)
{
	http_body_peek(call, 0, &(struct error){ 0 });
}

static int offer_round_robin(struct http_call *call, const struct servers *servers, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	unsigned first = (unsigned)g_atomic_int_add(&cluster->next_offer, 1);
	for (unsigned i = 0; i < servers->count; i++) {
		unsigned number = servers->numbers[(first + i) % servers->count];
		if (number == cluster->config.number || member_is_silent(cluster, number))
			continue;
		rewind_body(call);
		int status = forward_try(call, number, HOP_OFFER, error);
		if (status != NOT_TAKEN)
			return status;
	}
	return NOT_TAKEN;
}

/* NOT_TAKEN if the capacity has gone by the time that it is needed. */
static int try_here(struct http_call *call, struct error *error)
{
	rewind_body(call);
	int status = http_serve(call, error);
	return status < 0 && error->kind == ERROR_BUSY && !http_reply_has_begun(call) ? NOT_TAKEN : status;
}

int choose_server(struct http_call *call, const struct placement *placement, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	const struct needs needs = needs_of(placement);
	bool suits_here = are_all_here(call, &needs);
	bool has_capacity =
		placement->takes_no_capacity ? !cluster_is_draining(cluster) : cluster_has_capacity(cluster);
	int status = suits_here && has_capacity ? try_here(call, error) : NOT_TAKEN;
	if (status != NOT_TAKEN)
		return status;
	bool was_tried = suits_here && has_capacity;

	struct servers suitable = { 0 };
	if (find_suitable(call, &needs, &suitable, error) < 0)
		return -1;
	if (suitable.count == 1 && !was_tried)
		return forward_request(call, suitable.numbers[0], error);
	if (suitable.count == 0) {
		suitable = members_others(cluster);
		suits_here = true;
	}
	if (!suits_here || was_tried || !has_capacity)
		status = offer_round_robin(call, &suitable, error);
	/* On this server the request waits a little for capacity, as it would on a server that is alone. */
	if (status == NOT_TAKEN && suits_here && !was_tried && !cluster_is_draining(cluster))
		status = try_here(call, error);
	if (status != NOT_TAKEN)
		return status;
	return fail(error, ERROR_BUSY,
		    "no server has room for this sandbox; stop or delete one, or try again soon");
}
