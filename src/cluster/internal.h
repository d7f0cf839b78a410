/* Private to this folder. Any thread may call. Each answer_ function handles a route under CLUSTER_PATH. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/routing.h"
#include "http/round_trip.h"

#define CLUSTER_PATH "/cluster/"
#define PEER_HOST_HEADER "Host: localhost\r\n"
#define MISSING_HEADER "Sandlot-Missing-Servers"

enum {
	RPC_TIMEOUT_MS = 5000, /* for connecting, and for each RPC */
	PEER_BODY_BYTES = 256 << 20,
	PEER_MAX_VALUES = 2000000, /* in a server's list of sandboxes, names or keys */
	NO_SERVER = -1,
};

/* How a request reached this server. All but the first travel in HTTP_PEER_HEADER. */
enum hop {
	HOP_CLIENT = 'c',
	HOP_FINAL = 'f', /* answer it here */
	HOP_OFFER = 'o', /* answer it here if there is capacity, else 429 */
	HOP_PROBE = 'p', /* only admit it */
	HOP_RPC = 'a',   /* a server's own call, and not a client's request */
	HOP_HOME = 'h',  /* this server is the home of the name that it claims: route it on */
};

/* What this server remembers of the names and idempotency keys of another's sandboxes. */
struct name_digests {
	json_t *digests; /* an object; NULL until it has been fetched */
	int64_t fingerprint;
	json_t *claims; /* by digest, when the server said that it was making each; or NULL */
};

struct member {
	struct name_digests names;
	char *listed;    /* its address in the file, or NULL */
	char *announced; /* the one that it listens on, as it last told us; or NULL */
	int64_t heard_us;
	bool is_silent;    /* it has missed a heartbeat since @heard_us */
	GQueue idle, busy; /* of struct peer_connection */
};

/* The interceptor's context in one of the two HTTP servers: that for clients, or that for other servers. */
struct side {
	struct cluster *cluster;
	bool faces_peers;
};

struct cluster {
	struct api *api;
	struct cluster_config config;
	char *listen, *secret;
	struct tls_psk key; /* with which the others call this server */
	struct side clients, peers;
	struct http_door peer_door;
	GPtrArray *doors;
	struct http_server *http;
	GThread *heartbeat_thread;

	GMutex lock; /* guards all below, but for @file_text and the atomic @next_offer */
	GCond closed;
	struct member members[CLUSTER_MAX_SERVERS]; /* by number, this server included */
	char *file_text;                            /* as last read; needs no lock, see members_read */
	GHashTable *locked_names;                   /* the names being made with this server as their home */
	int next_offer;
	bool is_draining, is_leaving, is_closing;
};

/* Servers' numbers, in order. */
struct servers {
	unsigned count;
	unsigned numbers[CLUSTER_MAX_SERVERS];
};

/* own_state.c */

struct cluster *cluster_of(const struct http_call *call); /* NULL on a server that is alone */
enum hop hop_of(const struct http_call *call);
const char *cluster_own_address(const struct cluster *cluster); /* NULL if it listens on every address */
bool cluster_is_draining(struct cluster *cluster);
bool cluster_is_closing(struct cluster *cluster);
bool cluster_has_capacity(struct cluster *cluster);

/* members.c */

/* Reads the cluster's file again. On failure the members stay as they were. */
int members_read(struct cluster *cluster, struct error *error);
bool members_include(struct cluster *cluster, unsigned number);
bool member_is_silent(struct cluster *cluster, unsigned number);
struct servers members_others(struct cluster *cluster);
char *member_address(struct cluster *cluster, unsigned number);

/* The server that keeps @name unique, among those not marked in @is_passed_over, an array by number. */
unsigned members_home(struct cluster *cluster, uint64_t tenant, const char *name, const bool *is_passed_over);

/* peer_connection.c */

/* A connection to another server, which has proved who it is. */
struct peer_connection {
	struct cluster *cluster;
	unsigned number;
	struct transport transport;
	int64_t used_us;
	bool is_reusable; /* its user sets this, or it is closed on release */
};

/* Returns an idle connection to the server or a new one; or NULL. */
struct peer_connection *peer_connection_take(struct cluster *cluster, unsigned number, struct error *error);
void peer_connection_release(struct peer_connection **held);
#define cleanup_peer_connection __attribute__((cleanup(peer_connection_release)))

/* Closes the idle connections to @member, and shuts down the busy ones. Call with the cluster's lock held. */
void peer_connections_cut(struct member *member);

/* The pre-shared key for calls to the server numbered @called. */
struct tls_psk peer_tls_key(const struct cluster *cluster, unsigned called);

/* A whole header line, which the caller frees. */
char *hop_header(enum hop hop);

/* rpc.c */

/* Sends @trip to the server, with a deadline and a limit on the reply. Returns the reply's body, or NULL. */
GString *rpc_round_trip(struct cluster *cluster, unsigned number, enum hop hop, struct round_trip *trip,
			struct error *error);

/* Posts @body to @path under CLUSTER_PATH. Returns the server's answer, or NULL. */
json_t *rpc_call(struct cluster *cluster, unsigned number, const char *path, const json_t *body,
		 struct error *error);

/* Returns the server's answer, or NULL. */
typedef json_t *peer_task(struct cluster *cluster, unsigned number, const void *user);

/*
 * Calls @run for all the other servers at once, on a thread each. Returns an array by server number, with
 * null for one that gave no answer and false where there is no other server. A silent server is not called,
 * and so gives null, unless @includes_silent.
 */
json_t *rpc_for_each_peer(struct cluster *cluster, peer_task *run, const void *user, bool includes_silent);

/* rpc_call to each other server that is not silent. Returns as rpc_for_each_peer does. */
json_t *rpc_call_all(struct cluster *cluster, const char *path, const json_t *body);

/* Names the servers whose @answers are null in the reply's MISSING_HEADER, and in @numbers if it is given. */
void report_missing(struct http_call *call, const json_t *answers, json_t *numbers);

/* resources.c */

const char *resource_noun(enum resource_kind kind);
bool resources_any_here(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
			size_t count);

/* name_digests.c */

enum presence {
	PRESENCE_UNKNOWN,
	PRESENCE_ABSENT,
	PRESENCE_PRESENT,
};

/* Whether the server has any one of @resources, as far as this one remembers. */
enum presence name_digests_look_up(struct cluster *cluster, unsigned number, uint64_t tenant,
				   const struct resource *resources, size_t count);

/* Fetches the server's digests, unless those that are remembered have this @fingerprint. */
void name_digests_refresh(struct cluster *cluster, unsigned number, int64_t fingerprint);
void name_digests_note_claim(struct cluster *cluster, unsigned number, uint64_t tenant,
			     struct resource resource);
void name_digests_clear(struct name_digests *names);
http_handler answer_name_digests;

/* heartbeat.c */

/* Returns the other servers' statuses, as rpc_for_each_peer does. */
json_t *heartbeat_send_all(struct cluster *cluster, bool includes_silent);

/* The heartbeat thread, which returns once the cluster is closing. */
void *heartbeat_run(void *cluster);
http_handler answer_heartbeat, answer_keys;

/* forward.c */

/* A status: the server did not take the request, and the call has no reply yet, so another can be tried. */
enum {
	NOT_TAKEN = -2
};

/* Proxies the request to the server. Returns 0, -1 or NOT_TAKEN. */
int forward_try(struct http_call *call, unsigned number, enum hop hop, struct error *error);

/* Has the server answer the request, even if @number is this one's. Fails with 503 if it does not. */
int forward_request(struct http_call *call, unsigned number, struct error *error);

/* Fails the call with @error's message, 503 and Retry-After. */
int fail_retryable(struct http_call *call, struct error *error);

/* The member whose number begins @id, or NO_SERVER. */
int owner_of(struct cluster *cluster, const char *id);

/* locate.c */

struct location {
	int holder;  /* the server that has the resource; or NO_SERVER */
	int missing; /* a server that did not answer, and may have it; or NO_SERVER */
};

/* Finds a server that has any one of @resources. */
struct location resources_locate(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
				 size_t count);

/* Like resources_locate, and also tells the others that this server is about to make @resources. */
struct location resources_claim(struct cluster *cluster, uint64_t tenant, const struct resource *resources,
				size_t count);

/* Every server that has the resource. *@missing may be set, as in `struct location`. */
struct servers resource_holders(struct cluster *cluster, uint64_t tenant, struct resource resource,
				int *missing);

/* Fails the call with 503, since the server @missing may have the resource. */
int fail_unlocated(struct http_call *call, struct resource resource, int missing, struct error *error);
http_handler answer_locate;

/* choose_server.c: has the request answered by a server that has what @placement needs, and capacity. */
int choose_server(struct http_call *call, const struct placement *placement, struct error *error);

/* list.c, collect.c */
http_handler answer_list, answer_collect;
