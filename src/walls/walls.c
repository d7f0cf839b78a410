#include "walls/walls.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "walls/filters.h"
#include "walls/landlock.h"

#define PROGRAM(code)                                                                                        \
	{                                                                                                    \
		LENGTH(code), (struct sock_filter *)(code)                                                   \
	}

static const struct sock_fprog allow_program = PROGRAM(allow_list);

/* Indexed by the confinement's refuse_setid, then by its pinned. */
static const struct sock_fprog guard_programs[2][2] = {
	{ PROGRAM(guard), PROGRAM(guard_pinned) },
	{ PROGRAM(guard_setid), PROGRAM(guard_setid_pinned) },
};

static const struct sock_fprog gvisor_guard_program = PROGRAM(guard_gvisor);

static bool in_gvisor;

void walls_adapt_to_gvisor(void)
{
	in_gvisor = true;
}

int walls_tag_resource(void)
{
	return in_gvisor ? GVISOR_TAG_RESOURCE : TAG_RESOURCE;
}

static int install_filter(const struct sock_fprog *program, struct error *error)
{
	/* SPEC_ALLOW gives older kernels the behaviour that has been the default since 5.16. */
	unsigned long flags = in_gvisor ? 0 : SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program) < 0)
		return fail_errno(error, "install the seccomp filter");
	return 0;
}

/*
 * What an image's root keeps, since a package manager needs it. These reach only the files and processes
 * whose ids the box has mapped.
 */
#define ROOT_CAPABILITIES                                                                                    \
	(CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) |                  \
	 CAP_TO_MASK(CAP_FSETID) | CAP_TO_MASK(CAP_KILL) | CAP_TO_MASK(CAP_SETGID) |                         \
	 CAP_TO_MASK(CAP_SETUID))

/*
 * Where root may become other users, the guest needs this capability to read their tags. It is outside the
 * bounding set, so the guest gets it only through the inheritable set.
 */
#define GUEST_CAPABILITIES CAP_TO_MASK(CAP_SYS_RESOURCE)

/* The ambient set cannot exceed these sets, so it is emptied along with them. */
static int keep_capabilities(uint32_t kept, uint32_t inheritable, struct error *error)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { kept, kept, inheritable } };
	if (syscall(SYS_capset, &header, sets) < 0)
		return fail_errno(error, "drop capabilities");
	return 0;
}

static int drop_capabilities(struct error *error)
{
	uint32_t bounds = getuid() == 0 ? ROOT_CAPABILITIES : 0;
	uint32_t inherited = bounds ? GUEST_CAPABILITIES : 0;
	if (bounds && keep_capabilities(bounds | inherited | CAP_TO_MASK(CAP_SETPCAP), inherited, error) < 0)
		return -1;

	unsigned long capability = 0;
	while (bounds & (1ULL << capability) || prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
		capability++;
	if (errno != EINVAL)
		return fail_errno(error, "empty the capability bounding set");
	return keep_capabilities(bounds | inherited, inherited, error);
}

int walls_raise(struct error *error)
{
	if (drop_capabilities(error) < 0)
		return -1;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(error, "forbid new privileges");
	if (landlock_enforce(error) < 0)
		return -1;
	return install_filter(&allow_program, error);
}

static int lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	if (value < limit.rlim_max)
		limit.rlim_max = value;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(resource, &limit);
}

/* The host counts these per user, so one box could otherwise take them from the rest. */
static int lower_counted_limits(struct error *error)
{
	/* gVisor uses none of the host's pending signals or message queues, and refuses those two limits. */
	if ((!in_gvisor &&
	     (lower_limit(RLIMIT_SIGPENDING, 1024) < 0 || lower_limit(RLIMIT_MSGQUEUE, 100 << 10) < 0)) ||
	    lower_limit(RLIMIT_MEMLOCK, 1 << 20) < 0)
		return fail_errno(error, "set resource limits");
	return 0;
}

/*
 * The host counts descriptors in flight on Unix sockets per user, and refuses a sender whose own limit on
 * open files that count exceeds. So user code's limit stays well under Sandlot's, or it could stop Sandlot
 * from sending any descriptor.
 */
static rlim_t max_open_files(void)
{
	struct rlimit own = { 0 };
	getrlimit(RLIMIT_NOFILE, &own);
	return own.rlim_max / 2 < 8192 ? own.rlim_max / 2 : 8192;
}

static int lower_limits(const struct confinement *confinement, struct error *error)
{
	const struct {
		int resource;
		rlim_t value;
	} limits[] = {
		{ RLIMIT_DATA, confinement->data_bytes ? confinement->data_bytes : RLIM_INFINITY },
		{ RLIMIT_FSIZE, confinement->file_bytes },
		{ RLIMIT_NPROC, confinement->processes },
		{ RLIMIT_NOFILE, max_open_files() },
		{ RLIMIT_CORE, 1 }, /* unlike 0, this also stops a dump to the host's crash handler */
	};
	for (size_t i = 0; i < LENGTH(limits); i++)
		if (lower_limit(limits[i].resource, limits[i].value) < 0)
			return fail_errno(error, "set resource limit %d", limits[i].resource);
	/* Whoever started Sandlot may be allowed a real-time or a raised priority. gVisor has neither. */
	if (!in_gvisor && (lower_limit(RLIMIT_RTPRIO, 0) < 0 || lower_limit(RLIMIT_NICE, 0) < 0))
		return fail_errno(error, "limit priorities");
	return lower_counted_limits(error);
}

int walls_share_budgets(const struct limits *limits, struct error *error)
{
	/*
	 * Higher than the limit of any `struct confinement`, so that the guest can still fork in a box that
	 * is full.
	 */
	if (lower_limit(RLIMIT_NPROC, 2ULL * limits->processes + 64) < 0)
		return fail_errno(error, "limit the sandbox's processes");
	return lower_counted_limits(error);
}

int walls_confine(const struct confinement *confinement, const struct frame_fds *cgroups, struct error *error)
{
	/* Sandlot may have been started with a real-time priority, which no limit on CPU time would hold. */
	long policy = syscall(SYS_sched_getscheduler, 0);
	if ((policy == SCHED_FIFO || policy == SCHED_RR) &&
	    syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &(int){ 0 }) < 0)
		return fail_errno(error, "leave real-time scheduling");
	for (int i = 0; i < cgroups->count; i++)
		if (write(cgroups->fd[i], "0", 1) < 0)
			return fail_errno(error, "join the sandbox's cgroup");
	if (confinement->pinned && sched_setaffinity(0, sizeof(confinement->cpus), &confinement->cpus) < 0)
		return fail_errno(error, "choose processors");
	if (confinement->small_pages && prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) < 0)
		return fail_errno(error, "turn huge pages off");
	if (lower_limits(confinement, error) < 0 ||
	    (getuid() == 0 && keep_capabilities(ROOT_CAPABILITIES, 0, error) < 0) ||
	    (in_gvisor && install_filter(&gvisor_guard_program, error) < 0))
		return -1;
	return install_filter(&guard_programs[confinement->refuse_setid][confinement->pinned], error);
}
