/* Private to this folder. Any thread may call. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/routing.h"
#include "http/round_trip.h"

#define CLUSTER_PATH "/cluster/"
#define PEER_HOST_HEADER "Host: localhost\r\n"
#define MISSING_HEADER "Sandlot-Missing-Servers"

enum {
	RPC_TIMEOUT_MS = 5000, /* for connecting, and for each question */
	PEER_BODY_BYTES = 256 << 20,
	PEER_MAX_VALUES = 2000000, /* in a list of its sandboxes, names or keys */
	NO_SERVER = -1,
};

/* How a request reached this server. All but the first travel in HTTP_PEER_HEADER. */
enum hop {
	HOP_CLIENT = 'c',
	HOP_FINAL = 'f', /* answer it here */
	HOP_OFFER = 'o', /* answer it here if there is room, else 429 */
	HOP_PROBE = 'p', /* only admit it */
	HOP_RPC = 'a',   /* a server's own question, and not a client's request */
	HOP_HOME = 'h',  /* this server is the home of the name that it claims: steer it on */
};

struct name_digests {
	json_t *digests; /* an object; NULL until it has been fetched */
	int64_t fingerprint;
	json_t *claims; /* by digest, when each was announced; or NULL */
};

struct member {
	struct name_digests names;
	char *listed;    /* its address in the file, or NULL */
	char *announced; /* the one that it listens on, as it last told us; or NULL */
	int64_t heard_us;
	bool is_silent;    /* it has failed to answer since then */
	GQueue idle, busy; /* of struct peer_connection */
};

/* One of the two HTTP servers. */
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

	GMutex lock; /* guards all below */
	GCond closed;
	struct member members[CLUSTER_MAX_SERVERS]; /* by number, this server included */
	char *file_text;                            /* as last read */
	GHashTable *locked_names;                   /* the names being made now */
	int next_offer;
	bool is_draining, is_leaving, is_closing;
};

/* Servers' numbers, in order. */
struct servers {
	unsigned count;
	unsigned numbers[CLUSTER_MAX_SERVERS];
};

/* own_state.c */
struct cluster *cluster_of(const struct http_call *call);
enum hop hop_of(const struct http_call *call);
const char *cluster_own_address(const struct cluster *cluster); /* NULL if it listens on every address */
bool cluster_is_draining(struct cluster *cluster);
bool cluster_is_closing(struct cluster *cluster);
bool cluster_has_capacity(struct cluster *cluster);

/* members.c */
int members_read(struct cluster *cluster, struct error *error); /* on failure nothing changes */
bool members_include(struct cluster *cluster, unsigned number);
bool member_is_silent(struct cluster *cluster, unsigned number);
struct servers members_others(struct cluster *cluster);
unsigned members_home(struct cluster *cluster, uint64_t tenant, const char *name, const bool *is_passed_over);
char *member_address(struct cluster *cluster, unsigned number);

/* link.c: a connection to a server that has proved who it is. */
struct peer_connection {
	struct cluster *cluster;
	unsigned number;
	struct transport transport;
	int64_t used_us;
	bool is_reusable; /* its user sets this, or it is closed on release */
};

struct peer_connection *peer_connection_take(struct cluster *cluster, unsigned number, struct error *error);
void peer_connection_release(struct peer_connection **held);
#define cleanup_peer_connection __attribute__((cleanup(peer_connection_release)))
void peer_connections_cut(struct member *member); /* with the lock held */
struct tls_psk peer_tls_key(const struct cluster *cluster, unsigned called);
char *hop_header(enum hop hop); /* a whole line */

/* ask.c. A question is a path under CLUSTER_PATH with a JSON body. */
GString *rpc_round_trip(struct cluster *cluster, unsigned number, enum hop hop, struct round_trip *trip,
			struct error *error);
json_t *rpc_call(struct cluster *cluster, unsigned number, const char *path, const json_t *body,
		 struct error *error);

/* Returns the server's answer, or NULL. */
typedef json_t *peer_task(struct cluster *cluster, unsigned number, const void *user);

/*
 * Runs @peer_task for all the other servers at once. Returns an array by number, with null for one that gave
 * no answer and false where there is no other server. The silent are passed over, unless @includes_silent.
 */
json_t *rpc_for_each_peer(struct cluster *cluster, peer_task *run, const void *user, bool includes_silent);
json_t *rpc_call_all(struct cluster *cluster, const char *path, const json_t *body);

/* Names in the reply's MISSING_HEADER, and adds to @numbers if given, those of @answers that are null. */
void report_missing(struct http_call *call, const json_t *answers, json_t *numbers);

/* greet.c */
json_t *heartbeat_send_all(struct cluster *cluster, bool includes_silent); /* as rpc_for_each_peer */
void *heartbeat_run(void *cluster);
http_handler answer_heartbeat, answer_keys;

/* forward.c. Those that return it have given the call nothing, so it can go elsewhere. */
enum {
	NOT_TAKEN = -2
};
int forward_try(struct http_call *call, unsigned number, enum hop hop, struct error *error);
int forward_request(struct http_call *call, unsigned number,
		    struct error *error);                        /* serves it if the number is ours */
int fail_retryable(struct http_call *call, struct error *error); /* makes @error a retryable one */
int owner_of(struct cluster *cluster, const char *id);           /* or NO_SERVER */

/* resources.c */
const char *resource_noun(enum holding_kind kind);
bool resources_any_here(struct cluster *cluster, uint64_t tenant, const struct holding *resources,
			size_t count);

/* holdings.c */
struct location {
	int holder;  /* or NO_SERVER */
	int missing; /* a server that could not say, and may have it; or NO_SERVER */
};
struct location resources_locate(struct cluster *cluster, uint64_t tenant, const struct holding *resources,
				 size_t count);
/* The same, and tells the others that this server is about to make them. */
struct location resources_claim(struct cluster *cluster, uint64_t tenant, const struct holding *resources,
				size_t count);
struct servers resource_holders(struct cluster *cluster, uint64_t tenant, struct holding holding,
				int *missing);
int fail_unlocated(struct http_call *call, struct holding holding, int missing, struct error *error);
http_handler answer_locate;

/* roll.c. Recalling is of any one of @resources. */
enum presence {
	PRESENCE_UNKNOWN,
	PRESENCE_ABSENT,
	PRESENCE_PRESENT,
};
void name_digests_refresh(struct cluster *cluster, unsigned number, int64_t fingerprint);
void name_digests_note_claim(struct cluster *cluster, unsigned number, uint64_t tenant,
			     struct holding holding);
enum presence name_digests_look_up(struct cluster *cluster, unsigned number, uint64_t tenant,
				   const struct holding *resources, size_t count);
void name_digests_clear(struct name_digests *names);
http_handler answer_name_digests;

/* room.c */
int choose_server(struct http_call *call, const struct placement *placement, struct error *error);

/* list.c, collect.c */
http_handler answer_list, answer_collect;
