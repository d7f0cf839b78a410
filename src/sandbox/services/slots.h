/*
 * A slot publishes five ports of one box on the host's loopback. A server holds a slot merely by holding its
 * listening sockets, so several servers on one host share the range without knowing of each other.
 */
#pragma once

#include "backend/backend.h"

enum {
	SLOT_FIRST_PORT = 47200, /* inside the box */
	SLOT_PORTS = 5,
	SLOT_STRIDE = 100,
	SLOT_COUNT = 100,
	SLOT_DEFAULT_BASE = 10000,
	SLOT_LEAST_BASE = 1024,
	SLOT_MOST_BASE = UINT16_MAX - SLOT_STRIDE * SLOT_COUNT,
	SLOT_MAX_CONNECTIONS = 256, /* any more wait to be accepted */
};

static inline bool is_slot_port(uint32_t port)
{
	return port >= SLOT_FIRST_PORT && port < SLOT_FIRST_PORT + SLOT_PORTS;
}

struct slot;

/* Takes the first slot from @base whose ports are all free. @box must outlive it. */
struct slot *slot_open(struct box *box, uint32_t base, struct error *error);

/* Frees the ports and drops the connections. Accepts NULL. */
void slot_close(struct slot *slot);

unsigned slot_number(const struct slot *slot);
unsigned slot_host_port(const struct slot *slot, uint32_t inside_port);
