#include "base/fork.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t fork_into(unsigned long flags, int *pidfd)
{
	return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
}

void move_to_another_cpu(pid_t child)
{
	cpu_set_t allowed;
	int own_cpu = sched_getcpu();
	if (own_cpu < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;
	cpu_set_t others = allowed;
	CPU_CLR(own_cpu, &others);
	if (sched_setaffinity(child, sizeof(others), &others) == 0)
		sched_setaffinity(child, sizeof(allowed), &allowed);
}
