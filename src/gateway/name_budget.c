#include "gateway/name_budget.h"

#include <gnutls/crypto.h>

#include "base/clock.h"

/* Guards the charged names in every client's struct gateway_state. */
static GMutex lock;

static struct charged_name entry_for(const char *name, enum name_status status)
{
	struct charged_name entry = { .status = status };
	gnutls_hash_fast(GNUTLS_DIG_SHA256, name, strlen(name), entry.sha256);
	return entry;
}

/* The position of @wanted, or the count if it is not there. */
static unsigned position_of(const struct gateway_state *state, const struct charged_name *wanted)
{
	unsigned at = 0;
	while (at < state->charged_count &&
	       memcmp(state->charged[at].sha256, wanted->sha256, sizeof(wanted->sha256)) != 0)
		at++;
	return at;
}

int name_budget_check(const struct gateway_client *client, const char *name, struct error *error)
{
	struct gateway_state *state = client->state;
	struct charged_name wanted = entry_for(name, NAME_FAILED);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	unsigned at = position_of(state, &wanted);
	/* A sandbox with an open network has no budget, since it can send out whatever it likes anyway. */
	if (state->charged_count < NAME_BUDGET || client->policy.mode == NETWORK_OPEN ||
	    (at < state->charged_count && state->charged[at].status == NAME_FAILED))
		return 0;
	state->closed_us = clock_now_us();
	return fail(error, ERROR_DENIED, INDEXES_CLOSED);
}

void name_budget_record(const struct gateway_client *client, const char *name, enum name_status status)
{
	struct gateway_state *state = client->state;
	struct charged_name entry = entry_for(name, status);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&lock);
	unsigned at = position_of(state, &entry);
	if (at < state->charged_count)
		state->charged[at] = state->charged[--state->charged_count];
	if (status != NAME_SERVED && client->policy.mode != NETWORK_OPEN &&
	    state->charged_count < LENGTH(state->charged))
		state->charged[state->charged_count++] = entry;
}

int check_name_length(size_t bytes, size_t max_bytes, struct error *error)
{
	if (bytes <= max_bytes)
		return 0;
	return fail(error, ERROR_DENIED, "The package indexes take names of at most %zu characters.",
		    max_bytes);
}
