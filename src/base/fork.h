/* Starting child processes in new namespaces. */
#pragma once

#include <sched.h>
#include <sys/types.h>

/*
 * Like fork, with clone's @flags, which may make namespaces. With CLONE_PIDFD, *@pidfd refers to the child.
 */
pid_t fork_into(unsigned long flags, int *pidfd);

/*
 * Moves @child off the caller's processor: the kernel often queues a new child behind its parent, even while
 * another processor is idle. The child must not fork or read its affinity until this has returned.
 */
void move_to_another_cpu(pid_t child);
