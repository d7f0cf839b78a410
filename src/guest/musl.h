/*
 * The guest is built on musl: it is copied and started for every box, and on glibc it is twelve times the
 * size and takes half a millisecond longer to start. This supplies what musl lacks, from 1.2.3 on.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TEMP_FAILURE_RETRY(call)                                                                             \
	({                                                                                                   \
		long retried;                                                                                \
		do                                                                                           \
			retried = (long)(call);                                                              \
		while (retried < 0 && errno == EINTR);                                                       \
		retried;                                                                                     \
	})

#define close_range(...) ((int)syscall(SYS_close_range, __VA_ARGS__))

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#define renameat2(...) ((int)syscall(SYS_renameat2, __VA_ARGS__))
#endif

#ifndef STATX_BASIC_STATS
#include <linux/stat.h>
#define statx(...) ((int)syscall(SYS_statx, __VA_ARGS__))
#endif

/* musl 1.2.5 has statx, but not this. */
#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif
