/* Listening TCP sockets. */
#pragma once

#include "base/error.h"

struct listener {
	int fd;         /* non-blocking; the caller closes it */
	int port;       /* the one bound, even when 0 was asked for */
	char host[256]; /* as given, an IPv6 address with its brackets */
};

/* Listens on HOST:PORT or [IPV6]:PORT. Returns 0, or -1 with @error set. */
int listener_open(struct listener *listener, const char *address, struct error *error);
