/* Finding the server that has something which is known only by name, by asking them all. */
#include "api/cluster/internal.h"

enum {
	LEAST_ID_DIGITS = 16
};

static bool has_sandbox(const struct api *api, uint64_t tenant, const char *name)
{
	struct error ignored;
	cleanup_sandbox struct sandbox *sandbox =
		registry_find(api->registry, tenant, name, &ignored)
			?: registry_find_named(api->registry, tenant, name, &ignored);
	return sandbox != NULL;
}

static bool has_idempotency_key(const struct api *api, uint64_t tenant, const char *key)
{
	const struct sandbox_query query = { .tenant = tenant, .idempotency_key = key };
	g_autoptr(GPtrArray) found = registry_list(api->registry, &query, NULL);
	return found->len > 0;
}

static const struct {
	const char *noun; /* also its name between servers */
	bool (*is_here)(const struct api *api, uint64_t tenant, const char *name);
} kinds[HOLDING_KIND_COUNT] = {
	[HOLDING_SANDBOX] = { "sandbox", has_sandbox },
	[HOLDING_IDEMPOTENCY_KEY] = { "idempotency key", has_idempotency_key },
};

bool holdings_are_here(struct cluster *cluster, uint64_t tenant, const struct holding *holdings, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (holdings[i].name &&
		    kinds[holdings[i].kind].is_here(cluster->api, tenant, holdings[i].name))
			return true;
	return false;
}

int holdings_answer(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) question = http_body_json(call, PEER_BODY_BYTES, error);
	if (!question)
		return -1;
	uint64_t tenant = json_integer_value(json_object_get(question, "tenant"));
	struct holding holdings[HOLDING_KIND_COUNT];
	for (enum holding_kind kind = 0; kind < HOLDING_KIND_COUNT; kind++)
		holdings[kind] =
			(struct holding){ kind,
					  json_string_value(json_object_get(question, kinds[kind].noun)) };
	bool found = holdings_are_here(cluster_of(call), tenant, holdings, HOLDING_KIND_COUNT);
	return http_reply_json(call, 200, json_pack("{sb}", "found", found), error);
}

/* Finds any one of @holdings, which are of different kinds. */
struct whereabouts holdings_locate(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				   size_t count)
{
	struct whereabouts found = { NO_SERVER, NO_SERVER };
	if (holdings_are_here(cluster, tenant, holdings, count))
		return (struct whereabouts){ (int)cluster->config.number, NO_SERVER };

	g_autoptr(json_t) question = json_pack("{sI}", "tenant", (json_int_t)tenant);
	for (size_t i = 0; i < count; i++)
		json_object_set_new(question, kinds[holdings[i].kind].noun, json_string(holdings[i].name));
	g_autoptr(json_t) answers = ask_all(cluster, "holdings", question);
	for (int i = (int)json_array_size(answers) - 1; i >= 0; i--) {
		json_t *answer = json_array_get(answers, i);
		if (json_is_true(json_object_get(answer, "found")))
			found.holder = i;
		else if (json_is_null(answer))
			found.missing = i;
	}
	return found;
}

int fail_unlocated(struct http_call *call, struct holding holding, int missing, struct error *error)
{
	error_set(
		error, ERROR_UNAVAILABLE,
		"server %d, which may have the %s \"%.128s\", is not answering. Nothing was done; try again soon",
		missing, kinds[holding.kind].noun, holding.name);
	return fail_for_now(call, error);
}

/* A name may begin as an id does, as in "3d-plots", so it takes the whole shape to tell. */
static bool is_id(const char *text)
{
	text += strspn(text, G_CSET_DIGITS);
	size_t digits = g_ascii_islower(text[0]) ? strspn(text + 1, G_CSET_DIGITS "abcdef") : 0;
	return digits >= LEAST_ID_DIGITS && !text[1 + digits];
}

int holding_owner(struct cluster *cluster, struct holding holding)
{
	return holding.name && is_id(holding.name) ? owner_of(cluster, holding.name) : NO_SERVER;
}

int steer_to_holder(struct http_call *call, struct holding holding, struct error *error)
{
	struct cluster *cluster = cluster_of(call);
	int owner = holding_owner(cluster, holding);
	if (owner != NO_SERVER)
		return forward(call, owner, error);
	if (!holding.name)
		return http_serve(call, error);
	if (http_admit(call, error) < 0)
		return -1;
	struct whereabouts found = holdings_locate(cluster, api_tenant(call), &holding, 1);
	if (found.holder != NO_SERVER)
		return forward(call, found.holder, error);
	return found.missing == NO_SERVER ? http_serve(call, error)
					  : fail_unlocated(call, holding, found.missing, error);
}
