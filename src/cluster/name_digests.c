/*
 * What each server remembers of the others' sandboxes: digests of their names and idempotency keys. They are
 * consulted only about a server that does not answer, so that its loss blocks no names but its own. A
 * server's digests are fetched when its heartbeat shows that they have changed. Until then, the claims that
 * it has announced stand in for what it has just made.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "cluster/internal.h"
#include "sandbox/core/names.h"

enum {
	DIGEST_DIGITS = 16,
	CLAIM_LIFETIME_US = 30 * G_USEC_PER_SEC, /* by when the sandbox has a digest, or was not made */
};

static bool has_digest(struct resource resource)
{
	return resource.kind == RESOURCE_SANDBOX || resource.kind == RESOURCE_IDEMPOTENCY_KEY;
}

static char *digest_of(uint64_t tenant, struct resource resource)
{
	g_autofree char *text =
		g_strdup_printf("%" PRIu64 " %s %s", tenant, resource_noun(resource.kind), resource.name);
	char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
	digest[DIGEST_DIGITS] = '\0';
	return digest;
}

/* Takes @value. */
static void add_digest(json_t *digests, uint64_t tenant, struct resource resource, json_t *value)
{
	g_autoptr(json_t) owned = value;
	g_autofree char *digest = resource.name && has_digest(resource) ? digest_of(tenant, resource) : NULL;
	if (digest)
		json_object_set(digests, digest, owned);
}

static void add_sandbox_digests(void *digests, uint64_t tenant, const char *name, const char *idempotency_key)
{
	add_digest(digests, tenant, (struct resource){ RESOURCE_SANDBOX, name }, json_true());
	add_digest(digests, tenant, (struct resource){ RESOURCE_IDEMPOTENCY_KEY, idempotency_key },
		   json_true());
}

int answer_name_digests(struct http_call *call, struct error *error)
{
	json_t *digests = json_object();
	names_foreach(cluster_of(call)->api->registry, add_sandbox_digests, digests);
	return http_reply_json(call, 200, digests, error);
}

void name_digests_note_claim(struct cluster *cluster, unsigned number, uint64_t tenant,
			     struct resource resource)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct name_digests *names = &cluster->members[number].names;
	if (!names->claims)
		names->claims = json_object();
	add_digest(names->claims, tenant, resource, json_integer(clock_now_us()));
}

static bool is_current(struct cluster *cluster, struct name_digests *names, int64_t fingerprint)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	const char *digest;
	json_t *noted_us;
	void *next;
	json_object_foreach_safe(names->claims, next, digest, noted_us) {
		if (clock_now_us() - json_integer_value(noted_us) > CLAIM_LIFETIME_US)
			json_object_del(names->claims, digest);
	}
	return names->digests && names->fingerprint == fingerprint;
}

void name_digests_refresh(struct cluster *cluster, unsigned number, int64_t fingerprint)
{
	struct name_digests *names = &cluster->members[number].names;
	if (is_current(cluster, names, fingerprint))
		return;
	g_autoptr(json_t) request = json_object();
	json_t *digests = rpc_call(cluster, number, "roll", request, &(struct error){ 0 });
	if (!digests)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	json_decref(names->digests);
	names->digests = digests;
	names->fingerprint = fingerprint;
}

enum presence name_digests_look_up(struct cluster *cluster, unsigned number, uint64_t tenant,
				   const struct resource *resources, size_t count)
{
	enum presence presence = PRESENCE_ABSENT;
	for (const struct resource *resource = resources; resource < resources + count; resource++) {
		if (!resource->name)
			continue;
		g_autofree char *digest = digest_of(tenant, *resource);
		g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
		const struct name_digests *names = &cluster->members[number].names;
		if (json_object_get(names->digests, digest) || json_object_get(names->claims, digest))
			return PRESENCE_PRESENT;
		if (!names->digests || !has_digest(*resource))
			presence = PRESENCE_UNKNOWN;
	}
	return presence;
}

void name_digests_clear(struct name_digests *names)
{
	json_decref(names->digests);
	json_decref(names->claims);
}
