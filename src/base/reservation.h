/*
 * Buffer memory: one limit, for the whole process, on what large requests, replies and results hold while
 * they pass through. Each reserves what it needs before allocating it. The first RESERVATION_FREE_BYTES of
 * each are not counted, so small work goes on when the limit is reached. Any thread may call; a reservation
 * belongs to one at a time.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum {
	RESERVATION_FREE_BYTES = 256 << 10
};

/* Starts zeroed. */
struct reservation {
	size_t counted_bytes;
};

/* Call before any thread starts. Until then there is no limit. */
void reservation_set_limit(size_t bytes);

size_t reservation_total_bytes(void);

/*
 * Grows @reservation to cover @bytes, if it is smaller. Fails with ERROR_BUSY while others hold the room, and
 * with ERROR_TOO_LARGE if there can never be enough.
 */
int reservation_raise(struct reservation *reservation, size_t bytes, struct error *error);

/* As reservation_raise, even past the limit: for data that is held already and must not be lost. */
void reservation_force(struct reservation *reservation, size_t bytes);

void reservation_release(struct reservation *reservation);
#define cleanup_reservation __attribute__((cleanup(reservation_release)))
