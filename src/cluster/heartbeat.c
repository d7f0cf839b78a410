/*
 * Every second each server exchanges heartbeats with the others. That shows which servers answer, and at
 * which addresses. A heartbeat also has two fingerprints: servers whose API keys differ then send each other
 * all their keys, and a server whose sandboxes' names have changed is asked for its name digests.
 */
#include "base/clock.h"
#include "cluster/internal.h"
#include "sandbox/core/names.h"
#include "util/json_text.h"
#include "util/log.h"

enum {
	HEARTBEAT_INTERVAL_US = G_USEC_PER_SEC,
	/* After this long without a heartbeat from a server, requests under way on it are given up. */
	LOST_AFTER_US = 15 * G_USEC_PER_SEC,
};

static json_t *describe_server(struct registry *registry, bool is_draining)
{
	struct registry_counts counts = registry_count(registry);
	/* clang-format off */
	return json_pack("{si ss sI sI sI sI}",
		"number", (int)registry_server_number(registry),
		"state", is_draining ? "draining" : "ready",
		"running", (json_int_t)counts.running,
		"stopped", (json_int_t)counts.stopped,
		"one_shot", (json_int_t)counts.one_shot,
		"capacity", (json_int_t)counts.capacity);
	/* clang-format on */
}

static json_t *heartbeat_new(struct cluster *cluster)
{
	return json_pack("{si ss? sI sI so}", "number", (int)cluster->config.number, "address",
			 cluster_own_address(cluster), "keys",
			 (json_int_t)keys_fingerprint(cluster->api->keys), "names",
			 (json_int_t)names_fingerprint(cluster->api->registry), "status",
			 describe_server(cluster->api->registry, cluster_is_draining(cluster)));
}

static void member_heard(struct cluster *cluster, unsigned number, const char *announced)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct member *member = &cluster->members[number];
	if (member->is_silent || !member->heard_us)
		log_info("server_found", log_number("server", number));
	if (member->announced && g_strcmp0(member->announced, announced) != 0)
		peer_connections_cut(member);
	g_free(member->announced);
	member->announced = g_strdup(announced);
	member->heard_us = clock_now_us();
	member->is_silent = false;
}

/* Marks the server silent, unless it has been heard from after @since_us. */
static void member_failed(struct cluster *cluster, unsigned number, int64_t since_us,
			  const struct error *cause)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	struct member *member = &cluster->members[number];
	if (member->heard_us > since_us)
		return;
	if (!member->is_silent)
		log_warning("server_missing", log_number("server", number),
			    log_text("error", cause->message));
	member->is_silent = true;
	/*
	 * A server that refuses connections may be finishing its requests before it stops, and will close its
	 * connections itself.
	 */
	if (cause->number != ECONNREFUSED && clock_now_us() - member->heard_us > LOST_AFTER_US)
		peer_connections_cut(member);
}

static int read_heartbeat(struct cluster *cluster, json_t *heartbeat, struct error *error)
{
	int number = -1;
	json_unpack(heartbeat, "{si}", "number", &number);
	if (number < 0 || number >= CLUSTER_MAX_SERVERS || (unsigned)number == cluster->config.number)
		return fail(error, ERROR_INVALID, "another server cannot have the number %d", number);
	member_heard(cluster, number, json_string_value(json_object_get(heartbeat, "address")));
	return 0;
}

int answer_heartbeat(struct http_call *call, struct error *error)
{
	g_autoptr(json_t) heartbeat = http_body_json(call, PEER_BODY_BYTES, error);
	if (!heartbeat || read_heartbeat(cluster_of(call), heartbeat, error) < 0)
		return -1;
	return http_reply_json(call, 200, heartbeat_new(cluster_of(call)), error);
}

int answer_keys(struct http_call *call, struct error *error)
{
	struct keys *keys = cluster_of(call)->api->keys;
	g_autoptr(GBytes) body = http_body_bytes(call, PEER_BODY_BYTES, error);
	g_autoptr(json_t) theirs = body ? json_text_load(g_bytes_get_data(body, NULL), g_bytes_get_size(body),
							 0, PEER_MAX_VALUES, error)
					: NULL;
	json_t *ours = theirs && keys_merge(keys, theirs, error) == 0 ? keys_export(keys, error) : NULL;
	return ours ? http_reply_json(call, 200, ours, error) : -1;
}

static int swap_keys(struct cluster *cluster, unsigned number, struct error *error)
{
	g_autoptr(json_t) ours = keys_export(cluster->api->keys, error);
	g_autoptr(json_t) theirs = ours ? rpc_call(cluster, number, "keys", ours, error) : NULL;
	return theirs ? keys_merge(cluster->api->keys, theirs, error) : -1;
}

static json_t *exchange_heartbeats(struct cluster *cluster, unsigned number, const void *heartbeat)
{
	struct error error = { 0 };
	int64_t began_us = clock_now_us();
	g_autoptr(json_t) reply = rpc_call(cluster, number, "greet", heartbeat, &error);
	if (!reply || read_heartbeat(cluster, reply, &error) < 0) {
		member_failed(cluster, number, began_us, &error);
		return NULL;
	}
	if (!json_equal(json_object_get(reply, "keys"), json_object_get(heartbeat, "keys")) &&
	    swap_keys(cluster, number, &error) < 0) {
		log_warning("keys_not_shared", log_number("server", number),
			    log_text("error", error.message));
		return NULL;
	}
	name_digests_refresh(cluster, number, json_integer_value(json_object_get(reply, "names")));
	return json_incref(json_object_get(reply, "status"));
}

json_t *heartbeat_send_all(struct cluster *cluster, bool includes_silent)
{
	g_autoptr(json_t) heartbeat = heartbeat_new(cluster);
	return rpc_for_each_peer(cluster, exchange_heartbeats, heartbeat, includes_silent);
}

static bool wait_for_next_beat(struct cluster *cluster)
{
	int64_t until_us = g_get_monotonic_time() + HEARTBEAT_INTERVAL_US;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	while (!cluster->is_closing && g_cond_wait_until(&cluster->closed, &cluster->lock, until_us))
		continue;
	return !cluster->is_closing;
}

void *heartbeat_run(void *cluster)
{
	while (wait_for_next_beat(cluster)) {
		struct error error;
		if (members_read(cluster, &error) < 0)
			log_error("cluster_file_ignored", log_text("error", error.message));
		json_decref(heartbeat_send_all(cluster, true));
	}
	return NULL;
}

int routing_key_change(struct http_call *call, struct error *error)
{
	if (http_serve(call, error) < 0)
		return -1;
	g_autoptr(json_t) answers = heartbeat_send_all(cluster_of(call), false);
	report_missing(call, answers, NULL);
	return 0;
}

json_t *cluster_describe(struct http_call *call)
{
	struct cluster *cluster = cluster_of(call);
	json_t *own = describe_server(api_of(call)->registry, cluster && cluster_is_draining(cluster));
	if (!cluster)
		return json_pack("[o]", own);

	g_autoptr(json_t) answers = heartbeat_send_all(cluster, false);
	json_t *servers = json_array();
	for (unsigned i = 0; i < CLUSTER_MAX_SERVERS; i++) {
		json_t *answer = json_array_get(answers, i);
		if (i == cluster->config.number)
			json_array_append_new(servers, own);
		else if (json_is_null(answer))
			json_array_append_new(servers,
					      json_pack("{si ss}", "number", (int)i, "state", "missing"));
		else if (json_is_object(answer))
			json_array_append(servers, answer);
	}
	return servers;
}
