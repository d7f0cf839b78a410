/*
 * Runs at build time: compile_filters ARCHITECTURE syscalls.txt > filters.h
 *
 * The allow-list looks at call numbers alone, so the kernel caches its verdicts. The guard filter, which user
 * code takes on top of it, refuses particular arguments. A call in a foreign ABI kills the process.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "walls/walls.h"

enum {
	GUEST_PID = 1,
	IOPRIO_WHO_USER = 3,
	MAX_CALL = 1024
};

/* The kernel reads an int argument's low half alone, so the high half must not matter to a rule. */
#define INT_IS(index, value)                                                                                 \
	{                                                                                                    \
		(index), SCMP_CMP_MASKED_EQ, 0xffffffff, (value)                                             \
	}
#define HAS_BITS(index, bits)                                                                                \
	{                                                                                                    \
		(index), SCMP_CMP_MASKED_EQ, (bits), (bits)                                                  \
	}
#define IS_NOT(index, value)                                                                                 \
	{                                                                                                    \
		(index), SCMP_CMP_NE, (value), 0                                                             \
	}

#define IS_NULL(index)                                                                                       \
	{                                                                                                    \
		(index), SCMP_CMP_EQ, 0, 0                                                                   \
	}

struct refusal {
	const char *call;
	int errno_value; /* with 0 the call is not made, but seems to succeed */
	struct scmp_arg_cmp when[3];
};

static const struct refusal refusals[] = {
	/* New namespaces */
	{ "clone", EPERM, { HAS_BITS(0, CLONE_NEWUSER) } },
	/* Typing into a terminal */
	{ "ioctl", EPERM, { INT_IS(1, TIOCSTI) } },
	{ "ioctl", EPERM, { INT_IS(1, TIOCLINUX) } },
	{ "ioctl", EPERM, { INT_IS(1, TIOCSETD) } },
	/* Taking disk space faster than it can be watched. libc then writes zeros instead. */
	{ "fallocate", EOPNOTSUPP },
	{ "ioctl", EOPNOTSUPP, { INT_IS(1, 0x40305828) } }, /* FS_IOC_RESVSP */
	{ "ioctl", EOPNOTSUPP, { INT_IS(1, 0x4030582a) } }, /* FS_IOC_RESVSP64 */
	{ "ioctl", EOPNOTSUPP, { INT_IS(1, 0x40305839) } }, /* FS_IOC_ZERO_RANGE */
	/* Lowering the guest's limits or priority */
	{ "prlimit64", EPERM, { INT_IS(0, GUEST_PID) } },
	{ "sched_setaffinity", EPERM, { INT_IS(0, GUEST_PID) } },
	{ "sched_setattr", EPERM, { INT_IS(0, GUEST_PID) } },
	{ "sched_setparam", EPERM, { INT_IS(0, GUEST_PID) } },
	{ "sched_setscheduler", EPERM, { INT_IS(0, GUEST_PID) } },
	{ "setpriority", EPERM, { INT_IS(1, GUEST_PID) } },
	{ "setpriority", EPERM, { INT_IS(0, PRIO_USER) } },
	{ "ioprio_set", EPERM, { INT_IS(1, GUEST_PID) } },
	{ "ioprio_set", EPERM, { INT_IS(0, IOPRIO_WHO_USER) } },
	/* Changing the run's tag */
	{ "setrlimit", EPERM, { INT_IS(0, TAG_RESOURCE) } },
	{ "prlimit64", EPERM, { INT_IS(1, TAG_RESOURCE), IS_NOT(2, 0) } },
	/*
	 * Lowering the core limit from 1 to 0, at which a crash runs the host's handler. Programs that hold
	 * secrets do so, and stop if it fails. A call that also asks for the old limit would read garbage.
	 */
	{ "setrlimit", 0, { INT_IS(0, RLIMIT_CORE) } },
	{ "prlimit64", 0, { INT_IS(1, RLIMIT_CORE), IS_NOT(2, 0), IS_NULL(3) } },
	{ "prlimit64", EPERM, { INT_IS(1, RLIMIT_CORE), IS_NOT(2, 0), IS_NOT(3, 0) } },
	/* Netlink, but for listing interfaces */
	{ "socket", EPROTONOSUPPORT, { { 0, SCMP_CMP_EQ, AF_NETLINK, 0 }, IS_NOT(2, NETLINK_ROUTE) } },
};

/* The calls that take a file mode, and which argument it is. */
static const struct {
	const char *call;
	unsigned index;
} mode_arguments[] = {
	{ "chmod", 1 }, { "creat", 1 },   { "fchmod", 1 }, { "fchmodat", 2 },
	{ "mknod", 1 }, { "mknodat", 2 }, { "open", 2 },   { "openat", 3 },
};

static void require(int status, const char *what)
{
	if (status >= 0)
		return;
	fprintf(stderr, "compile_filters: %s failed (%d)\n", what, status);
	exit(1);
}

static scmp_filter_ctx filter_new(uint32_t architecture)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	require(filter ? 0 : -1, "seccomp_init");
	if (architecture != seccomp_arch_native()) {
		require(seccomp_arch_add(filter, architecture), "adding the architecture");
		require(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "removing the native architecture");
	}
	require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS),
		"setting an attribute");
	return filter;
}

static void refuse(scmp_filter_ctx filter, struct refusal refusal)
{
	unsigned count = 0;
	while (count < LENGTH(refusal.when) && refusal.when[count].op)
		count++;
	require(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((unsigned)refusal.errno_value),
				       seccomp_syscall_resolve_name(refusal.call), count, refusal.when),
		refusal.call);
}

/* Other families either reach past the network namespace, as vsock does, or are rarely audited. */
static void refuse_socket_families(scmp_filter_ctx filter, const char *call)
{
	refuse(filter, (struct refusal){ call, EAFNOSUPPORT, { { 0, SCMP_CMP_GT, AF_NETLINK, 0 } } });
	for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
		if (family != AF_INET6)
			refuse(filter,
			       (struct refusal){ call, EAFNOSUPPORT, { { 0, SCMP_CMP_EQ, family, 0 } } });
}

static void print_step(struct sock_filter step)
{
	printf("\t{ %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
}

static void print_filter(scmp_filter_ctx filter, const char *name)
{
	cleanup_fd int fd = memfd_create("filter", MFD_CLOEXEC);
	require(seccomp_export_bpf(filter, fd), "exporting");
	require((int)lseek(fd, 0, SEEK_SET), "rewinding");

	printf("static const struct sock_filter %s[] = {\n", name);
	struct sock_filter step;
	while (read(fd, &step, sizeof(step)) == sizeof(step))
		print_step(step);
	printf("};\n");
}

/* The call numbers at which the verdict changes. Calls below the first are refused. */
struct edges {
	unsigned count;
	unsigned at[MAX_CALL];
};

static void read_allow_list(uint32_t architecture, const char *path, struct edges *edges)
{
	bool allowed[MAX_CALL] = { 0 };
	FILE *list = fopen(path, "re");
	require(list ? 0 : -1, path);
	char line[256];
	while (fgets(line, sizeof(line), list)) {
		line[strcspn(line, "#")] = '\0';
		char *rest = NULL;
		for (char *name = strtok_r(line, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest)) {
			int number = seccomp_syscall_resolve_name_arch(architecture, name);
			require(number == __NR_SCMP_ERROR || number >= MAX_CALL - 1 ? -1 : 0, name);
			if (number >= 0)
				allowed[number] = true;
		}
	}
	fclose(list);
	for (unsigned number = 0; number < MAX_CALL; number++)
		if (allowed[number] != (number > 0 && allowed[number - 1]))
			edges->at[edges->count++] = number;
}

/*
 * A binary search among the edges from @first to before @end, as one step for each, the middle one first. The
 * two verdicts follow the last step of all, which is @steps_after beyond these.
 */
static void print_search(const struct edges *edges, unsigned first, unsigned end, unsigned steps_after)
{
	if (first == end)
		return;
	unsigned middle = (first + end) / 2;
	unsigned lower = middle - first;
	unsigned upper = end - middle - 1;
	/* A call is allowed if an odd number of edges lie at or below it. */
	unsigned to_refusal = lower + upper + steps_after;
	unsigned if_above = upper ? lower : to_refusal + (middle + 1) % 2;
	unsigned if_below = lower ? 0 : to_refusal + middle % 2;
	print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, edges->at[middle], if_above,
						if_below));
	print_search(edges, first, middle, upper + steps_after);
	print_search(edges, middle + 1, end, steps_after);
}

/*
 * Searches ranges of call numbers. libseccomp would test each call, and the kernel takes three times as long
 * to load such a filter.
 */
static void print_allow_list(uint32_t architecture, const char *path)
{
	static struct edges edges;
	read_allow_list(architecture, path, &edges);
	require(edges.count < UINT8_MAX ? 0 : -1, "fitting the jumps in a byte");

	printf("static const struct sock_filter allow_list[] = {\n");
	print_step(
		(struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)));
	print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 1, 0));
	print_step((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
	print_step((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
	print_search(&edges, 0, edges.count, 0);
	print_step((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS));
	print_step((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
	printf("};\n");
}

static void print_guard(uint32_t architecture, const char *name, bool refuse_setid, bool pinned)
{
	scmp_filter_ctx filter = filter_new(architecture);
	for (size_t i = 0; i < LENGTH(refusals); i++)
		refuse(filter, refusals[i]);
	refuse_socket_families(filter, "socket");
	refuse(filter, (struct refusal){ "socketpair", EAFNOSUPPORT, { IS_NOT(0, AF_UNIX) } });
	if (pinned)
		refuse(filter, (struct refusal){ "sched_setaffinity", EPERM });
	for (size_t i = 0; refuse_setid && i < LENGTH(mode_arguments); i++) {
		unsigned index = mode_arguments[i].index;
		refuse(filter,
		       (struct refusal){ mode_arguments[i].call, EPERM, { HAS_BITS(index, S_ISUID) } });
		refuse(filter,
		       (struct refusal){ mode_arguments[i].call, EPERM, { HAS_BITS(index, S_ISGID) } });
	}
	print_filter(filter, name);
	seccomp_release(filter);
}

/* Installed on top of a guard filter under gVisor, which keeps the tag in another resource limit. */
static void print_gvisor_guard(uint32_t architecture)
{
	scmp_filter_ctx filter = filter_new(architecture);
	refuse(filter, (struct refusal){ "setrlimit", EPERM, { INT_IS(0, GVISOR_TAG_RESOURCE) } });
	refuse(filter,
	       (struct refusal){ "prlimit64", EPERM, { INT_IS(1, GVISOR_TAG_RESOURCE), IS_NOT(2, 0) } });
	print_filter(filter, "guard_gvisor");
	seccomp_release(filter);
}

int main(int argc, char **argv)
{
	require(argc == 3 ? 0 : -1, "reading the arguments");
	uint32_t architecture = seccomp_arch_resolve_name(argv[1]);
	require(architecture ? 0 : -1, argv[1]);
	print_allow_list(architecture, argv[2]);
	print_guard(architecture, "guard", false, false);
	print_guard(architecture, "guard_pinned", false, true);
	print_guard(architecture, "guard_setid", true, false);
	print_guard(architecture, "guard_setid_pinned", true, true);
	print_gvisor_guard(architecture);
	return 0;
}
