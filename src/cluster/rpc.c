/* A server's own calls to another server, or to all the others at once. */
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "cluster/internal.h"
#include "util/json_text.h"

GString *rpc_round_trip(struct cluster *cluster, unsigned number, enum hop hop, struct round_trip *trip,
			struct error *error)
{
	cleanup_peer_connection struct peer_connection *connection =
		peer_connection_take(cluster, number, error);
	if (!connection)
		return NULL;
	g_autofree char *hop_line = hop_header(hop);
	g_autofree char *headers = g_strconcat(trip->headers, hop_line, NULL);
	struct round_trip sent = *trip;
	sent.headers = headers;
	sent.reply_limit_bytes = PEER_BODY_BYTES;
	sent.deadline_us = deadline_after_ms(RPC_TIMEOUT_MS);
	GString *reply = round_trip_run(&sent, &connection->transport, error);
	connection->is_reusable = sent.is_reusable;
	trip->status = sent.status;
	return reply;
}

json_t *rpc_call(struct cluster *cluster, unsigned number, const char *path, const json_t *body,
		 struct error *error)
{
	g_autoptr(GString) text = json_to_line(body);
	g_autofree char *target = g_strconcat(CLUSTER_PATH, path, NULL);
	struct round_trip trip = { "POST", target, PEER_HOST_HEADER, text->str, text->len };
	g_autoptr(GString) reply = rpc_round_trip(cluster, number, HOP_RPC, &trip, error);
	if (!reply)
		return NULL;
	if (trip.status == 200)
		return json_text_load(reply->str, reply->len, JSON_ALLOW_NUL, PEER_MAX_VALUES, error);
	error_set(error, ERROR_UNAVAILABLE, "it answered %d: %.300s", trip.status, reply->str);
	return NULL;
}

struct runner {
	struct cluster *cluster;
	unsigned number;
	peer_task *run;
	const void *user;
	GThread *thread;
};

static void *run_peer_task(void *pointer)
{
	const struct runner *runner = pointer;
	return runner->run(runner->cluster, runner->number, runner->user);
}

json_t *rpc_for_each_peer(struct cluster *cluster, peer_task *run, const void *user, bool includes_silent)
{
	struct servers others = members_others(cluster);
	g_autofree struct runner *runners = g_new0(struct runner, others.count);
	for (unsigned i = 0; i < others.count; i++) {
		runners[i] = (struct runner){ cluster, others.numbers[i], run, user };
		if (includes_silent || !member_is_silent(cluster, others.numbers[i]))
			runners[i].thread = g_thread_try_new("peer-call", run_peer_task, &runners[i], NULL);
	}
	json_t *answers = json_array();
	for (unsigned i = 0; i < others.count; i++) {
		while (json_array_size(answers) < others.numbers[i])
			json_array_append_new(answers, json_false());
		json_t *answer = runners[i].thread ? g_thread_join(runners[i].thread) : NULL;
		json_array_append_new(answers, answer ?: json_null());
	}
	return answers;
}

struct rpc_request {
	const char *path;
	const json_t *body;
};

static json_t *call_one_peer(struct cluster *cluster, unsigned number, const void *user)
{
	const struct rpc_request *request = user;
	return rpc_call(cluster, number, request->path, request->body, &(struct error){ 0 });
}

json_t *rpc_call_all(struct cluster *cluster, const char *path, const json_t *body)
{
	return rpc_for_each_peer(cluster, call_one_peer, &(struct rpc_request){ path, body }, false);
}

void report_missing(struct http_call *call, const json_t *answers, json_t *numbers)
{
	g_autoptr(GString) list = g_string_new(NULL);
	for (size_t i = 0; i < json_array_size(answers); i++) {
		if (!json_is_null(json_array_get(answers, i)))
			continue;
		g_string_append_printf(list, "%s%zu", list->len ? ", " : "", i);
		json_array_append_new(numbers, json_integer((json_int_t)i));
	}
	if (list->len)
		http_reply_header(call, MISSING_HEADER, list->str, &(struct error){ 0 });
}
