/*
 * Several servers that answer as one. Each owns its sandboxes, whose ids begin with its number, and serves
 * its doors a second time, on a port for the other servers. A request that belongs elsewhere is forwarded
 * whole, the caller's key included (routing.h), so no door knows that it was. There is no leader and no
 * shared store: a file lists the servers, keys are copied to all, and the rest is asked for when it is
 * needed.
 */
#pragma once

#include "http/server.h"
#include "server/api.h"

enum {
	CLUSTER_MAX_SERVERS = 256
};

/* All that is pointed to, but @secret, must outlive the cluster. */
struct cluster_config {
	const char *file;
	const char *listen; /* NULL for this server's address in the file */
	const char *secret;
	unsigned number;
};

/* Reads the file. @api is not used until the cluster starts. */
struct cluster *cluster_open(struct api *api, const struct cluster_config *config, struct error *error);

/* Fetches the others' keys, serves them the doors of @options, and then gives @options an interceptor. */
int cluster_start(struct cluster *cluster, struct http_server_options *options, struct error *error);

/*
 * To shut down: cluster_leave, after which new sandboxes go to other servers; cluster_drain; stop the server
 * for clients; cluster_close. All three accept NULL.
 */
void cluster_leave(struct cluster *cluster);

/* Drains the other servers' requests as http_server_drain does, then ends those forwarded to them. */
void cluster_drain(struct cluster *cluster, int64_t deadline_us);
void cluster_close(struct cluster *cluster, int64_t grace_ms);

/* The rest is for handlers, and also works for a server that is alone. */

/*
 * As registry_list, over every server that answers. Other servers' sandboxes are summaries, which may only be
 * described. The reply gets a header that names the servers left out, and @missing, if given, their numbers.
 */
GPtrArray *cluster_list(struct http_call *call, const struct sandbox_query *query, int64_t *next,
			json_t *missing);

enum collection {
	COLLECTION_RUNS, /* its filter has `limit`, and may have `sandbox` */
	COLLECTION_SNAPSHOTS,
	COLLECTION_VOLUMES,
	COLLECTION_IMAGES,
	COLLECTION_COUNT,
};

/*
 * Returns an array of the caller's items in @collection, from every server that answers. The reply gets a
 * header that names the servers left out. @filter may be NULL.
 */
json_t *cluster_collect(struct http_call *call, enum collection collection, const json_t *filter,
			struct error *error);

/* An array of {number, state, running, stopped, one_shot, capacity}. A missing server has no counts. */
json_t *cluster_describe(struct http_call *call);
