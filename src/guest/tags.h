/* Finding a run's processes by the tag that they bear. See TAG_RESOURCE. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A @pid of 0 is the caller. */
int tag_set(pid_t pid, uint32_t tag);

/* Returns 0 for a process that has gone or bears none. */
uint32_t tag_of(pid_t pid);

bool tag_is_in_use(uint32_t tag);

/* Signals every process with @tag but @spared. With SIGKILL, none is missed, however fast they fork. */
void tag_signal(uint32_t tag, int signal, pid_t spared);
