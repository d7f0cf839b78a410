/* TCP sockets by HOST:PORT: listening on one, and connecting to one. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct listener {
	int fd;         /* non-blocking; the caller closes it */
	int port;       /* the one bound, even when 0 was asked for */
	char host[256]; /* as given, an IPv6 address with its brackets */
};

/* Listens on HOST:PORT or [IPV6]:PORT. Returns 0, or -1 with @error set. */
int listener_open(struct listener *listener, const char *address, struct error *error);

/* The host of such an address, without brackets, which the caller frees; NULL if the address is malformed. */
char *address_host(const char *address);

/*
 * Returns a connected, non-blocking socket; or -1. The deadline, of base/clock.h, does not cover looking the
 * name up.
 */
int address_connect(const char *address, int64_t deadline_us, struct error *error);
