/* Finding the server that has a resource which is known only by name, by asking them all. */
#include "cluster/internal.h"

enum {
	ID_RANDOM_DIGITS = 18
};

int answer_locate(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) request = http_body_json(call, PEER_BODY_BYTES, error);
	if (!request)
		return -1;
	uint64_t tenant = json_integer_value(json_object_get(request, "tenant"));
	struct resource resources[RESOURCE_KIND_COUNT];
	for (enum resource_kind kind = 0; kind < RESOURCE_KIND_COUNT; kind++)
		resources[kind] =
			(struct resource){ kind,
					   json_string_value(json_object_get(request, resource_noun(kind))) };
	json_int_t claimant = NO_SERVER;
	json_unpack(request, "{sI}", "claimant", &claimant);
	if (claimant >= 0 && claimant < CLUSTER_MAX_SERVERS)
		for (enum resource_kind kind = 0; kind < RESOURCE_KIND_COUNT; kind++)
			name_digests_note_claim(cluster_of(call), claimant, tenant, resources[kind]);
	bool found = resources_any_here(cluster_of(call), tenant, resources, RESOURCE_KIND_COUNT);
	return http_reply_json(call, 200, json_pack("{sb}", "found", found), error);
}

/*
 * Returns the other servers that have any one of @resources, which are of different kinds. Of the servers
 * that do not answer, *@missing gets the likeliest to have one.
 */
static struct servers query_holders(struct cluster *cluster, uint64_t tenant,
				    const struct resource *resources, size_t count, int claimant,
				    int *missing)
{
	g_autoptr(json_t) request = json_pack("{sI si}", "tenant", (json_int_t)tenant, "claimant", claimant);
	for (size_t i = 0; i < count; i++)
		json_object_set_new(request, resource_noun(resources[i].kind),
				    json_string(resources[i].name));
	g_autoptr(json_t) answers = rpc_call_all(cluster, "holdings", request);
	struct servers holders = { 0 };
	for (unsigned i = 0; i < json_array_size(answers); i++) {
		json_t *answer = json_array_get(answers, i);
		if (json_is_true(json_object_get(answer, "found")))
			holders.numbers[holders.count++] = i;
		if (!json_is_null(answer))
			continue;
		enum presence presence = name_digests_look_up(cluster, i, tenant, resources, count);
		if (presence == PRESENCE_PRESENT || (presence == PRESENCE_UNKNOWN && *missing == NO_SERVER))
			*missing = (int)i;
	}
	return holders;
}

static struct location locate(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
			      size_t count, int claimant)
{
	if (resources_any_here(cluster, tenant, resources, count))
		return (struct location){ (int)cluster->config.number, NO_SERVER };
	int missing = NO_SERVER;
	struct servers holders = query_holders(cluster, tenant, resources, count, claimant, &missing);
	return (struct location){ holders.count ? (int)holders.numbers[0] : NO_SERVER, missing };
}

struct location resources_locate(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
				 size_t count)
{
	return locate(cluster, tenant, resources, count, NO_SERVER);
}

struct location resources_claim(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
				size_t count)
{
	return locate(cluster, tenant, resources, count, (int)cluster->config.number);
}

int fail_unlocated(struct http_call *call, struct resource resource, int missing, struct error *error)
{
	error_set(
		error, ERROR_UNAVAILABLE,
		"server %d, which may have the %s \"%.128s\", is not answering. Nothing was done; try again soon",
		missing, resource_noun(resource.kind), resource.name);
	return fail_retryable(call, error);
}

/* A name may begin as an id does, as in "3d-plots", so it takes the whole shape to tell. */
static bool is_id(const char *text)
{
	text += strspn(text, G_CSET_DIGITS);
	size_t digits = g_ascii_islower(text[0]) ? strspn(text + 1, G_CSET_DIGITS "abcdef") : 0;
	return digits == ID_RANDOM_DIGITS && !text[1 + digits];
}

static int resource_owner(struct cluster *cluster, struct resource resource)
{
	return resource.name && is_id(resource.name) ? owner_of(cluster, resource.name) : NO_SERVER;
}

struct servers resource_holders(struct cluster *cluster, uint64_t tenant, struct resource resource,
				int *missing)
{
	int owner = resource_owner(cluster, resource);
	if (owner != NO_SERVER)
		return (struct servers){ 1, { owner } };
	struct servers holders = query_holders(cluster, tenant, &resource, 1, NO_SERVER, missing);
	if (resources_any_here(cluster, tenant, &resource, 1))
		holders.numbers[holders.count++] = cluster->config.number;
	return holders;
}

int routing_to_holder(struct http_call *call, struct resource resource, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	int owner = resource_owner(cluster, resource);
	if (owner != NO_SERVER)
		return forward_request(call, owner, error);
	if (!resource.name)
		return http_serve(call, error);
	if (http_admit(call, error) < 0)
		return -1;
	struct location found = resources_locate(cluster, api_tenant(call), &resource, 1);
	if (found.holder != NO_SERVER)
		return forward_request(call, found.holder, error);
	return found.missing == NO_SERVER ? http_serve(call, error)
					  : fail_unlocated(call, resource, found.missing, error);
}

int routing_by_snapshot(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct resource){ RESOURCE_SNAPSHOT, http_param(call, "snapshot") },
				 error);
}

int routing_by_volume(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct resource){ RESOURCE_VOLUME, http_param(call, "volume") },
				 error);
}
