/* Starting and stopping a server's part in the cluster, and intercepting requests on its two ports. */
#include <string.h>

#include "cluster/internal.h"
#include "http/proxy.h"
#include "server/serving.h"
#include "util/thread.h"

enum {
	LEAST_SECRET_BYTES = 32
};

/* These paths cannot be renamed, since servers of different versions call each other. */
static const struct http_route peer_routes[] = {
	{ "POST", CLUSTER_PATH "greet", answer_heartbeat },
	{ "POST", CLUSTER_PATH "keys", answer_keys },
	{ "POST", CLUSTER_PATH "roll", answer_name_digests },
	{ "POST", CLUSTER_PATH "holdings", answer_locate },
	{ "POST", CLUSTER_PATH "sandboxes", answer_list },
	{ "POST", CLUSTER_PATH "lists/{kind}", answer_collect },
	{ 0 },
};

/*
 * Only another server's own RPC may reach the cluster's routes. A client's request comes over a server's
 * connection too, and may match a different route here than where it entered.
 */
static int admit_rpc(struct http_call *call, struct error *error)
{
	return hop_of(call) == HOP_RPC ? 0 : fail(error, ERROR_DENIED, "only a server may ask this");
}

static int intercept_client(struct http_call *call, http_handler *route, struct error *error)
{
	return (route ?: http_serve)(call, error);
}

static int intercept_peer(struct http_call *call, http_handler *route, struct error *error)
{
	if (!http_header(call, HTTP_PEER_HEADER))
		return fail(error, ERROR_INVALID,
			    "a request on this port needs the header " HTTP_PEER_HEADER);
	if (hop_of(call) == HOP_PROBE)
		return http_admit(call, error);
	if (hop_of(call) == HOP_OFFER && !cluster_has_capacity(cluster_of(call)))
		return fail(error, ERROR_BUSY, "this server has no room");
	return (hop_of(call) == HOP_HOME && route ? route : http_serve)(call, error);
}

struct cluster *cluster_open(struct api *api, const struct cluster_config *config, struct error *error)
{
	if (strlen(config->secret ?: "") < LEAST_SECRET_BYTES) {
		error_set(
			error, ERROR_INVALID,
			"a cluster needs SANDLOT_CLUSTER_SECRET: at least %d characters, the same on every server",
			LEAST_SECRET_BYTES);
		return NULL;
	}
	struct cluster *cluster = g_new0(struct cluster, 1);
	cluster->api = api;
	cluster->config = *config;
	cluster->config.secret = cluster->secret = g_strdup(config->secret);
	cluster->key = peer_tls_key(cluster, config->number);
	cluster->clients = (struct side){ cluster, false };
	cluster->peers = (struct side){ cluster, true };
	cluster->peer_door = (struct http_door){ peer_routes, .admit = admit_rpc };
	cluster->doors = g_ptr_array_new_null_terminated(0, NULL, TRUE);
	cluster->locked_names = g_hash_table_new(g_str_hash, g_str_equal);
	g_mutex_init(&cluster->lock);
	g_cond_init(&cluster->closed);

	int status = members_read(cluster, error);
	const char *listed = cluster->members[config->number].listed;
	if (status == 0 && !listed)
		status = fail(error, ERROR_INVALID, "%s has no line for this server, number %u", config->file,
			      config->number);
	if (status < 0) {
		cluster_close(cluster, 0);
		return NULL;
	}
	cluster->listen = g_strdup(config->listen ?: listed);
	return cluster;
}

int cluster_start(struct cluster *cluster, struct http_server_options *options, struct error *error)
{
	cluster->api->serving->cluster_secret = cluster->secret;
	g_ptr_array_add(cluster->doors, &cluster->peer_door);
	for (const struct http_door *const *door = options->doors; *door; door++)
		g_ptr_array_add(cluster->doors, (void *)*door);
	const struct http_server_options for_peers = {
		.listen = cluster->listen,
		.doors = (const struct http_door *const *)cluster->doors->pdata,
		/* The forwarding server has checked the Host, against the names that it may be called by. */
		.allowed_hosts = (const char *const[]){ "*", NULL },
		.allowed_origins = options->allowed_origins,
		.tls_psk = &cluster->key,
		.max_connections = options->max_connections,
		.intercept = intercept_peer,
		.interceptor_context = &cluster->peers,
	};

	/*
	 * Send heartbeats before listening, to learn of keys revoked while this server was away; and again
	 * after, to say that it can be reached.
	 */
	json_decref(heartbeat_send_all(cluster, true));
	cluster->http = http_server_start(&for_peers, error);
	if (!cluster->http)
		return -1;
	json_decref(heartbeat_send_all(cluster, false));
	cluster->heartbeat_thread = thread_start("heartbeat", heartbeat_run, cluster, error);
	if (!cluster->heartbeat_thread)
		return -1;
	options->intercept = intercept_client;
	options->interceptor_context = &cluster->clients;
	return 0;
}

void cluster_leave(struct cluster *cluster)
{
	if (!cluster)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	cluster->is_leaving = true;
}

void cluster_drain(struct cluster *cluster, int64_t deadline_us)
{
	if (!cluster)
		return;
	http_server_drain(cluster->http, deadline_us);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	cluster->is_closing = true;
	g_cond_signal(&cluster->closed);
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++)
		peer_connections_cut(&cluster->members[i]);
}

void cluster_close(struct cluster *cluster, int64_t grace_ms)
{
	if (!cluster)
		return;
	cluster_drain(cluster, 0);
	http_server_stop(cluster->http, grace_ms);
	if (cluster->heartbeat_thread)
		g_thread_join(cluster->heartbeat_thread);

	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++) {
		peer_connections_cut(&cluster->members[i]);
		name_digests_clear(&cluster->members[i].names);
		g_free(cluster->members[i].listed);
		g_free(cluster->members[i].announced);
	}
	g_ptr_array_unref(cluster->doors);
	g_hash_table_unref(cluster->locked_names);
	g_cond_clear(&cluster->closed);
	g_mutex_clear(&cluster->lock);
	g_free(cluster->file_text);
	g_free(cluster->listen);
	g_free(cluster->secret);
	g_free(cluster);
}
