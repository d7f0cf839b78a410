/*
 * The name of a package reaches the index's log whether or not the package exists, so invented names can
 * spell out a sandbox's files. Each name that an index was asked for and did not serve is therefore charged
 * to the sandbox, once. When the budget is spent, the indexes close. Any thread may call.
 */
#pragma once

#include "gateway/gateway_client.h"

enum {
	MAX_NAME_BYTES = 100 /* of a pip project or an npm package */
};

/*
 * Fails with ERROR_DENIED once the budget is spent. A name that was charged because its index was failing may
 * still be asked for again, so an outage does not close the indexes for good.
 */
int name_budget_check(const struct gateway_client *client, const char *name, struct error *error);

/* Records what the index answered. NAME_SERVED takes back any earlier charge for @name. */
void name_budget_record(const struct gateway_client *client, const char *name, enum name_status status);

/* Bounds what one name can carry: fails with ERROR_DENIED past @max_bytes. */
int check_name_length(size_t bytes, size_t max_bytes, struct error *error);
