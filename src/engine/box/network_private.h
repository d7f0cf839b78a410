/*
 * What the three files behind network.h share. network.c has the operator's limits and the watcher thread,
 * and network_hints.c explains a run's failures. Both call egress.c, which attaches one box to the gateway.
 */
#pragma once

#include "egress/gateway_process.h"
#include "egress/gateway_protocol.h"
#include "engine/box/network.h"

struct network {
	struct network_config config;
	int epoll_fd; /* an event's data is the id of an egress, or 0 for @stop_fd */
	int stop_fd;
	GThread *watcher;
	unsigned char url_key[URL_KEY_BYTES];

	GMutex lock;          /* guards all below; taken after an egress's lock, never before */
	GHashTable *egresses; /* by id, since an event may arrive after its egress has gone */
	size_t last_id;
	struct gateway_process gateway;
	GHashTable *login_tenants; /* the set of tenants that may use the host's index logins */
};

/*
 * One box's policy and its connection to the gateway. While it is detached, the watcher waits on the box's
 * two sockets. While it is attached, the gateway serves those, and the watcher waits on the channel.
 */
struct egress {
	struct network *network;
	size_t id;

	GMutex lock;     /* guards all below */
	struct box *box; /* NULL once destroyed */
	enum network_mode mode;
	char **allow;
	bool package_indexes;
	int channel_fd;               /* to the gateway; -1 while detached */
	bool answered;                /* the gateway has sent a note since the latest attach */
	int state_fd;                 /* of a struct gateway_state; -1 until the first attach */
	struct gateway_note *refusal; /* the latest, or NULL */
	struct gateway_note *fault;   /* the latest, or NULL */
};

/* The caller of each function below holds the lock of @egress, unless no other thread can see it yet. */

/* Adds the box's sockets to the watcher, or removes them: @operation is EPOLL_CTL_ADD or EPOLL_CTL_DEL. */
void egress_watch_sockets(const struct egress *egress, int operation);

/* Reads the gateway's notes if attached. Otherwise attaches, if a request is waiting on a socket. */
void egress_handle_event(struct egress *egress);

/*
 * Sends the box's sockets and policy to the gateway, starting one if none is running, and does not wait for
 * its answer. Takes the network's lock.
 */
int egress_attach(struct egress *egress, enum package_tool expected_tool, struct error *error);

/* Attaches and waits for the answer, since an open sandbox needs its interface before it sends anything. */
int egress_attach_open(struct egress *egress, struct error *error);

/* Closes the channel, and watches the box's sockets again. */
void egress_detach(struct egress *egress);

/* Detaches, after waiting until the gateway lets nothing more pass under the old policy. */
void egress_revoke(struct egress *egress);

/* Stores the refusals and faults that have arrived, without waiting. Detaches if the channel has closed. */
void egress_read_notes(struct egress *egress);

/* Stores a fault that the engine itself has found. */
void egress_record_fault(struct egress *egress, const char *reason);

/* A copy of the gateway's record of the box; zeroed before the first attach. */
struct gateway_state egress_read_state(const struct egress *egress);
bool egress_has_connections(const struct egress *egress);
