/* What a sandbox is using now. Asking does not count as using it, and starts nothing. Any thread may call. */
#pragma once

#include "sandbox/core/sandbox.h"

/* A sandbox that has no live box uses only disk. */
struct sandbox_usage {
	uint64_t cpu_us;       /* since it was last started */
	double cpu_percent;    /* of its `cpus`, lately: 0 to 100 */
	uint64_t memory_bytes; /* without the cache */
	uint64_t cache_bytes;  /* of files; 0 where there are no cgroups */
	uint64_t disk_bytes;
	uint32_t processes;
};

/* Takes a tenth of a second if nobody has asked lately, to have two samples of the CPU time. */
int sandbox_measure(struct sandbox *sandbox, struct sandbox_usage *usage, struct error *error);

/* Like sandbox_measure, but without @disk_bytes, which takes a walk over all the sandbox's files. */
int sandbox_measure_box(struct sandbox *sandbox, struct sandbox_usage *usage, struct error *error);
