#include "base/reservation.h"

#include <stdatomic.h>
#include <stdint.h>

static size_t limit_bytes = SIZE_MAX;
static atomic_size_t total_bytes;

void reservation_set_limit(size_t bytes)
{
	limit_bytes = bytes;
}

size_t reservation_total_bytes(void)
{
	return total_bytes;
}

static size_t shortfall(const struct reservation *reservation, size_t bytes)
{
	size_t covered = RESERVATION_FREE_BYTES + reservation->counted_bytes;
	return bytes > covered ? bytes - covered : 0;
}

int reservation_raise(struct reservation *reservation, size_t bytes, struct error *error)
{
	size_t more = shortfall(reservation, bytes);
	if (more == 0)
		return 0;
	if (reservation->counted_bytes + more > limit_bytes)
		return fail(error, ERROR_TOO_LARGE,
			    "this needs more than the server's %zu MiB of buffer memory", limit_bytes >> 20);
	size_t before = total_bytes;
	do {
		if (before + more > limit_bytes)
			return fail(
				error, ERROR_BUSY,
				"other large requests are using the server's %zu MiB of buffer memory; try again",
				limit_bytes >> 20);
	} while (!atomic_compare_exchange_weak(&total_bytes, &before, before + more));
	reservation->counted_bytes += more;
	return 0;
}

void reservation_force(struct reservation *reservation, size_t bytes)
{
	size_t more = shortfall(reservation, bytes);
	total_bytes += more;
	reservation->counted_bytes += more;
}

void reservation_release(struct reservation *reservation)
{
	total_bytes -= reservation->counted_bytes;
	reservation->counted_bytes = 0;
}
