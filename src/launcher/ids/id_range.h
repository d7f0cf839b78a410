/*
 * The host's ids for an image's other users. The image's own user is the launcher's identity, so that the
 * workspace, host folders and volumes need no second kind of owner. Any other id N is the Nth of a range.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/id_map.h"

/* Zeroed if there is none. */
struct id_range {
	uid_t first_uid;
	gid_t first_gid;
};

/* An ordinary user's range, from /etc/subuid and /etc/subgid. */
struct id_range id_range_of_user(void);

/*
 * Has newuidmap and newgidmap map the user's own ids and @range, each to itself, in the new user namespace of
 * @pid. Either may fail, so the caller must look at the maps.
 */
void id_range_map(const struct id_range *range, pid_t pid);
