/* Finding the server that has something which is known only by name, by asking them all. */
#include "cluster/internal.h"

enum {
	ID_RANDOM_DIGITS = 18
};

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
					  json_string_value(json_object_get(question, holding_noun(kind))) };
	json_int_t claimant = NO_SERVER;
	json_unpack(question, "{sI}", "claimant", &claimant);
	if (claimant >= 0 && claimant < CLUSTER_MAX_SERVERS)
		for (enum holding_kind kind = 0; kind < HOLDING_KIND_COUNT; kind++)
			roll_note_claim(cluster_of(call), claimant, tenant, holdings[kind]);
	bool found = holdings_are_here(cluster_of(call), tenant, holdings, HOLDING_KIND_COUNT);
	return http_reply_json(call, 200, json_pack("{sb}", "found", found), error);
}

/*
 * The other servers that have any one of @holdings, which are of different kinds. Of those that do not
 * answer, @missing gets the likeliest to.
 */
static struct servers ask_who_has(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				  size_t count, int claimant, int *missing)
{
	g_autoptr(json_t) question = json_pack("{sI si}", "tenant", (json_int_t)tenant, "claimant", claimant);
	for (size_t i = 0; i < count; i++)
		json_object_set_new(question, holding_noun(holdings[i].kind), json_string(holdings[i].name));
	g_autoptr(json_t) answers = ask_all(cluster, "holdings", question);
	struct servers holders = { 0 };
	for (unsigned i = 0; i < json_array_size(answers); i++) {
		json_t *answer = json_array_get(answers, i);
		if (json_is_true(json_object_get(answer, "found")))
			holders.numbers[holders.count++] = i;
		if (!json_is_null(answer))
			continue;
		enum recollection recalled = roll_recall(cluster, i, tenant, holdings, count);
		if (recalled == RECALLED_PRESENT || (recalled == RECALLED_NOTHING && *missing == NO_SERVER))
			*missing = (int)i;
	}
	return holders;
}

static struct whereabouts locate(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				 size_t count, int claimant)
{
	if (holdings_are_here(cluster, tenant, holdings, count))
		return (struct whereabouts){ (int)cluster->config.number, NO_SERVER };
	int missing = NO_SERVER;
	struct servers holders = ask_who_has(cluster, tenant, holdings, count, claimant, &missing);
	return (struct whereabouts){ holders.count ? (int)holders.numbers[0] : NO_SERVER, missing };
}

struct whereabouts holdings_locate(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				   size_t count)
{
	return locate(cluster, tenant, holdings, count, NO_SERVER);
}

struct whereabouts holdings_claim(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				  size_t count)
{
	return locate(cluster, tenant, holdings, count, (int)cluster->config.number);
}

int fail_unlocated(struct http_call *call, struct holding holding, int missing, struct error *error)
{
	error_set(
		error, ERROR_UNAVAILABLE,
		"server %d, which may have the %s \"%.128s\", is not answering. Nothing was done; try again soon",
		missing, holding_noun(holding.kind), holding.name);
	return fail_for_now(call, error);
}

/* A name may begin as an id does, as in "3d-plots", so it takes the whole shape to tell. */
static bool is_id(const char *text)
{
	text += strspn(text, G_CSET_DIGITS);
	size_t digits = g_ascii_islower(text[0]) ? strspn(text + 1, G_CSET_DIGITS "abcdef") : 0;
	return digits == ID_RANDOM_DIGITS && !text[1 + digits];
}

static int holding_owner(struct cluster *cluster, struct holding holding)
{
	return holding.name && is_id(holding.name) ? owner_of(cluster, holding.name) : NO_SERVER;
}

struct servers holding_holders(struct cluster *cluster, uint64_t tenant, struct holding holding, int *missing)
{
	int owner = holding_owner(cluster, holding);
	if (owner != NO_SERVER)
		return (struct servers){ 1, { owner } };
	struct servers holders = ask_who_has(cluster, tenant, &holding, 1, NO_SERVER, missing);
	if (holdings_are_here(cluster, tenant, &holding, 1))
		holders.numbers[holders.count++] = cluster->config.number;
	return holders;
}

int routing_to_holder(struct http_call *call, struct holding holding, struct error *error)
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

int routing_by_snapshot(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct holding){ HOLDING_SNAPSHOT, http_param(call, "snapshot") },
				 error);
}

int routing_by_volume(struct http_call *call, struct error *error)
{
	return routing_to_holder(call, (struct holding){ HOLDING_VOLUME, http_param(call, "volume") }, error);
}
