#include "cli/server/memory.h"

#include <malloc.h>

#include "base/reservation.h"
#include "sandbox/core/shared_specs.h"
#include "sandbox/processes/background.h"

enum {
	DEFAULT_BUFFER_MB = 1024,
	DEFAULT_RECORD_MB = 512,
	MAX_MB = 1 << 30,
	LARGE_BLOCK_BYTES = 1 << 20
};

static size_t bytes_of(double megabytes)
{
	return (size_t)(MIN(megabytes, MAX_MB) * (1 << 20));
}

int memory_configure(const struct options *options, struct error *error)
{
	double buffer_mb = DEFAULT_BUFFER_MB, log_mb = BACKGROUND_DEFAULT_SERVER_MB,
	       record_mb = DEFAULT_RECORD_MB;
	if (option_megabytes(options, OPTION_MAX_BUFFER_MEMORY, &buffer_mb, error) < 0 ||
	    option_megabytes(options, OPTION_MAX_LOG_MEMORY, &log_mb, error) < 0 ||
	    option_megabytes(options, OPTION_MAX_RECORD_MEMORY, &record_mb, error) < 0)
		return -1;
	reservation_set_limit(bytes_of(buffer_mb));
	background_set_server_budget(bytes_of(log_mb));
	specs_set_limit(bytes_of(record_mb));

	/*
	 * By default glibc raises both thresholds as it sees large blocks freed, until each arena keeps up to
	 * 64 MiB at its top, where malloc_trim does not reach.
	 */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
	mallopt(M_TRIM_THRESHOLD, LARGE_BLOCK_BYTES);
	/*
	 * No fastbins: one freed small block that is left unmerged keeps an arena's top from shrinking too.
	 */
	mallopt(M_MXFAST, 0);
	return 0;
}

void memory_trim(void)
{
	malloc_trim(0);
}
