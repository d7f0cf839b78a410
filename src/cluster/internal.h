/* Private to this folder. Any thread may call. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/routing.h"
#include "http/round_trip.h"

#define CLUSTER_PATH "/cluster/"
#define PEER_HOST_HEADER "Host: localhost\r\n"
#define MISSING_HEADER "Sandlot-Missing-Servers"

enum {
	ANSWER_TIMEOUT_MS = 5000, /* for connecting, and for each question */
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
	HOP_ASK = 'a',   /* a server's own question, and not a client's request */
	HOP_HOME = 'h',  /* this server is the home of the name that it claims: steer it on */
};

struct roll {
	json_t *digests; /* an object; NULL until it has been fetched */
	int64_t fingerprint;
	json_t *claims; /* by digest, when each was announced; or NULL */
};

struct member {
	struct roll roll;
	char *listed;    /* its address in the file, or NULL */
	char *announced; /* the one that it listens on, as it last told us; or NULL */
	int64_t heard_us;
	bool is_silent;    /* it has failed to answer since then */
	GQueue idle, busy; /* of struct link */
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
	GThread *greeter;

	GMutex lock; /* guards all below */
	GCond closed;
	struct member members[CLUSTER_MAX_SERVERS]; /* by number, this server included */
	char *file_text;                            /* as last read */
	GHashTable *claimed;                        /* the names being made now */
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
bool cluster_has_room(struct cluster *cluster);

/* members.c */
int members_read(struct cluster *cluster, struct error *error); /* on failure nothing changes */
bool members_include(struct cluster *cluster, unsigned number);
bool member_is_silent(struct cluster *cluster, unsigned number);
struct servers members_others(struct cluster *cluster);
unsigned members_home(struct cluster *cluster, uint64_t tenant, const char *name, const bool *is_passed_over);
char *member_address(struct cluster *cluster, unsigned number);

/* link.c: a connection to a server that has proved who it is. */
struct link {
	struct cluster *cluster;
	unsigned number;
	struct transport transport;
	int64_t used_us;
	bool is_reusable; /* its user sets this, or it is closed on release */
};

struct link *link_take(struct cluster *cluster, unsigned number, struct error *error);
void link_release(struct link **held);
#define cleanup_link __attribute__((cleanup(link_release)))
void links_cut(struct member *member); /* with the lock held */
struct tls_psk url_key(const struct cluster *cluster, unsigned called);
char *hop_header(enum hop hop); /* a whole line */

/* ask.c. A question is a path under CLUSTER_PATH with a JSON body. */
GString *ask_over_http(struct cluster *cluster, unsigned number, enum hop hop, struct round_trip *trip,
		       struct error *error);
json_t *ask(struct cluster *cluster, unsigned number, const char *path, const json_t *body,
	    struct error *error);

/* Returns the server's answer, or NULL. */
typedef json_t *errand(struct cluster *cluster, unsigned number, const void *user);

/*
 * Runs @errand for all the other servers at once. Returns an array by number, with null for one that gave no
 * answer and false where there is no other server. The silent are passed over, unless @is_insistent.
 */
json_t *ask_each(struct cluster *cluster, errand *run, const void *user, bool is_insistent);
json_t *ask_all(struct cluster *cluster, const char *path, const json_t *body);

/* Names in the reply's MISSING_HEADER, and adds to @numbers if given, those of @answers that are null. */
void report_missing(struct http_call *call, const json_t *answers, json_t *numbers);

/* greet.c */
json_t *greet_all(struct cluster *cluster, bool is_insistent); /* as ask_each */
void *greeter_run(void *cluster);
http_handler greet_answer, greet_answer_keys;

/* forward.c. Those that return it have given the call nothing, so it can go elsewhere. */
enum {
	NOT_TAKEN = -2
};
int forward_try(struct http_call *call, unsigned number, enum hop hop, struct error *error);
int forward(struct http_call *call, unsigned number,
	    struct error *error);                              /* serves it if the number is ours */
int fail_for_now(struct http_call *call, struct error *error); /* makes @error a retryable one */
int owner_of(struct cluster *cluster, const char *id);         /* or NO_SERVER */

/* resources.c */
const char *holding_noun(enum holding_kind kind);
bool holdings_are_here(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
		       size_t count);

/* holdings.c */
struct whereabouts {
	int holder;  /* or NO_SERVER */
	int missing; /* a server that could not say, and may have it; or NO_SERVER */
};
struct whereabouts holdings_locate(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				   size_t count);
/* The same, and tells the others that this server is about to make them. */
struct whereabouts holdings_claim(struct cluster *cluster, uint64_t tenant, const struct holding *holdings,
				  size_t count);
struct servers holding_holders(struct cluster *cluster, uint64_t tenant, struct holding holding,
			       int *missing);
int fail_unlocated(struct http_call *call, struct holding holding, int missing, struct error *error);
http_handler holdings_answer;

/* roll.c. Recalling is of any one of @holdings. */
enum recollection {
	RECALLED_NOTHING,
	RECALLED_ABSENT,
	RECALLED_PRESENT,
};
void roll_refresh(struct cluster *cluster, unsigned number, int64_t fingerprint);
void roll_note_claim(struct cluster *cluster, unsigned number, uint64_t tenant, struct holding holding);
enum recollection roll_recall(struct cluster *cluster, unsigned number, uint64_t tenant,
			      const struct holding *holdings, size_t count);
void roll_clear(struct roll *roll);
http_handler roll_answer;

/* room.c */
int room_find(struct http_call *call, const struct placement *placement, struct error *error);

/* list.c, collect.c */
http_handler list_answer, collect_answer;
