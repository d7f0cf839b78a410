/*
 * The walls that a process puts around itself once it is in a box's namespaces. The cold path (launcher, then
 * guest) and the warm path both call walls_raise and walls_confine, so they cannot differ. A wall that cannot
 * be raised is an error.
 */
#pragma once

#include <sys/resource.h>

#include "base/error.h"
#include "base/frame.h"
#include "base/resource_limits.h"

/*
 * A run's tag is kept in a resource limit that Linux has ignored since 2.4. Children inherit it, the guest
 * reads it with prlimit, and the guard filter stops user code from changing it. So a run's descendants can
 * always be found, with or without cgroups.
 */
#define TAG_RESOURCE RLIMIT_LOCKS

/* gVisor lets nobody set RLIMIT_LOCKS, so there the tag is kept in another limit that has no effect. */
#define GVISOR_TAG_RESOURCE RLIMIT_RSS

/* Call before all else in a process that gVisor runs. Its children inherit the effect. */
void walls_adapt_to_gvisor(void);

/* TAG_RESOURCE or GVISOR_TAG_RESOURCE, whichever holds the tag in this process. */
int walls_tag_resource(void);

/*
 * For every process, the guest included: no new privileges, Landlock, the allow-list, and no capabilities
 * but, for an image's root, those over the box's own files and users.
 */
int walls_raise(struct error *error);

/*
 * Call before making a user namespace with many ids. Sets the resource limits that will hold for all of its
 * users together.
 */
int walls_share_budgets(const struct limits *limits, struct error *error);

/* For user code: the box's cgroups, resource limits, and the filter that guards the guest and the tag. */
int walls_confine(const struct confinement *confinement, const struct frame_fds *cgroups,
		  struct error *error);

/* The kernel's Landlock version, or 0 where it has none that we can use. */
int walls_landlock_version(void);
