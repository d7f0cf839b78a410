/*
 * What each server remembers of the others' sandboxes: digests of their names and idempotency keys. It is
 * consulted only about a server that does not answer, so that its loss holds up no name but its own. A roll
 * is fetched when a greeting shows that it has changed. Until then, the claims that the server has announced
 * stand in for what it has just made.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "cluster/internal.h"
#include "sandbox/core/names.h"

enum {
	DIGEST_DIGITS = 16,
	CLAIM_LIFE_US = 30 * G_USEC_PER_SEC, /* by when the sandbox is on the roll, or was not made */
};

static bool is_rolled(struct holding holding)
{
	return holding.kind == HOLDING_SANDBOX || holding.kind == HOLDING_IDEMPOTENCY_KEY;
}

static char *digest_of(uint64_t tenant, struct holding holding)
{
	g_autofree char *text =
		g_strdup_printf("%" PRIu64 " %s %s", tenant, holding_noun(holding.kind), holding.name);
	char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
	digest[DIGEST_DIGITS] = '\0';
	return digest;
}

/* Takes @value. */
static void enter(json_t *digests, uint64_t tenant, struct holding holding, json_t *value)
{
	g_autoptr(json_t) owned = value;
	g_autofree char *digest = holding.name && is_rolled(holding) ? digest_of(tenant, holding) : NULL;
	if (digest)
		json_object_set(digests, digest, owned);
}

static void enter_sandbox(void *digests, uint64_t tenant, const char *name, const char *idempotency_key)
{
	enter(digests, tenant, (struct holding){ HOLDING_SANDBOX, name }, json_true());
	enter(digests, tenant, (struct holding){ HOLDING_IDEMPOTENCY_KEY, idempotency_key }, json_true());
}

int roll_answer(struct http_call *call, struct error *error)
{
	json_t *digests = json_object();
	names_foreach(cluster_of(call)->api->registry, enter_sandbox, digests);
	return http_reply_json(call, 200, digests, error);
}

void roll_note_claim(struct cluster *cluster, unsigned number, uint64_t tenant, struct holding holding)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct roll *roll = &cluster->members[number].roll;
	if (!roll->claims)
		roll->claims = json_object();
	enter(roll->claims, tenant, holding, json_integer(clock_now_us()));
}

static bool is_current(struct cluster *cluster, struct roll *roll, int64_t fingerprint)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	const char *digest;
	json_t *noted_us;
	void *next;
	json_object_foreach_safe(roll->claims, next, digest, noted_us) {
		if (clock_now_us() - json_integer_value(noted_us) > CLAIM_LIFE_US)
			json_object_del(roll->claims, digest);
	}
	return roll->digests && roll->fingerprint == fingerprint;
}

void roll_refresh(struct cluster *cluster, unsigned number, int64_t fingerprint)
{
	struct roll *roll = &cluster->members[number].roll;
	if (is_current(cluster, roll, fingerprint))
		return;
	g_autoptr(json_t) question = json_object();
	json_t *digests = ask(cluster, number, "roll", question, &(struct error){ 0 });
	if (!digests)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	json_decref(roll->digests);
	roll->digests = digests;
	roll->fingerprint = fingerprint;
}

enum recollection roll_recall(struct cluster *cluster, unsigned number, uint64_t tenant,
			      const struct holding *holdings, size_t count)
{
	enum recollection recalled = RECALLED_ABSENT;
	for (const struct holding *holding = holdings; holding < holdings + count; holding++) {
		if (!holding->name)
			continue;
		g_autofree char *digest = digest_of(tenant, *holding);
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
		const struct roll *roll = &cluster->members[number].roll;
		if (json_object_get(roll->digests, digest) || json_object_get(roll->claims, digest))
			return RECALLED_PRESENT;
		if (!roll->digests || !is_rolled(*holding))
			recalled = RECALLED_NOTHING;
	}
	return recalled;
}

void roll_clear(struct roll *roll)
{
	json_decref(roll->digests);
	json_decref(roll->claims);
}
