/* Deadlines are instants on the monotonic clock, in microseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define NO_DEADLINE INT64_MAX

static inline int64_t clock_now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* A timeout of 0 means none. */
static inline int64_t deadline_after_ms(int64_t timeout_ms)
{
	return timeout_ms > 0 ? clock_now_us() + timeout_ms * 1000 : NO_DEADLINE;
}

/* The timeout to give poll or epoll_wait, rounded up. */
static inline int deadline_poll_ms(int64_t deadline_us)
{
	if (deadline_us == NO_DEADLINE)
		return -1;
	int64_t left_ms = (deadline_us - clock_now_us() + 999) / 1000;
	if (left_ms < 0)
		return 0;
	return left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}
