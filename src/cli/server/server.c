/* `sandlot server`: every HTTP door on one port. */
#include <signal.h>
#include <stdio.h>

#include "api/dashboard/door.h"
#include "api/daytona/door.h"
#include "api/e2b/door.h"
#include "api/mcp/session_table.h"
#include "api/rest/door.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "cli/client/image.h"
#include "cli/common/setup.h"
#include "cli/server/commands.h"
#include "cli/server/mcp.h"
#include "cli/server/memory.h"
#include "cluster/cluster.h"
#include "cluster/routing.h"
#include "sandbox/services/slots.h"
#include "sandbox/snapshots/snapshots.h"
#include "server/api.h"
#include "server/preview.h"
#include "server/traffic.h"
#include "util/log.h"

enum {
	DEFAULT_POOL_SIZE = 4,
	DEFAULT_GRACE_S = 10,
	LAST_REPLY_MS = 5000, /* after the grace period, for runs that were ended to send their results */
	DEFAULT_SNAPSHOT_QUOTA_MB = 256 << 10,
};

/* A door that needs a key has api_admit for its `admit`. Each gets the `struct api` for its context. */
static const struct http_door *const door_kinds[] = {
	&rest_door,
	&rest_open_door,
	&mcp_door,
	/* Ahead of daytona_door, which answers for all else under its prefix. */
	&daytona_events_door,
	&daytona_door,
	&e2b_control_door,
	&e2b_sandbox_door,
	&e2b_rpc_door,
	&dashboard_door,
};

struct server {
	struct setup setup;
	struct registry_config registry_config;
	struct serving_config serving_config;
	struct http_server_options http_options;
	unsigned grace_s;
	double snapshot_quota_mb;
	char **allowed_hosts;
	char **allowed_origins;

	struct api api;
	struct mcp_server mcp;
	struct http_door doors[LENGTH(door_kinds)];
	struct http_door preview_door;
	const struct http_door *door_list[LENGTH(door_kinds) + 2];
	struct http_server *http;
	struct cluster *cluster;
};

static void server_clear(struct server *server)
{
	int64_t deadline_us = clock_now_us() + (int64_t)server->grace_s * G_USEC_PER_SEC;
	cluster_leave(server->cluster);
	http_server_drain(server->http, deadline_us);
	cluster_drain(server->cluster, deadline_us);
	if (server->api.registry)
		registry_end_boxes(server->api.registry);

	deadline_us = deadline_after_ms(LAST_REPLY_MS);
	mcp_session_table_stop_at(server->mcp.sessions, deadline_us);
	http_server_stop(server->http, LAST_REPLY_MS);
	cluster_close(server->cluster, deadline_poll_ms(deadline_us));
	mcp_session_table_free(server->mcp.sessions);
	serving_close(server->api.serving);
	keys_close(server->api.keys);
	registry_close(server->api.registry);
	engine_close(server->api.engine, true);
	traffic_free(server->api.traffic);
	g_strfreev(server->allowed_hosts);
	g_strfreev(server->allowed_origins);
	setup_clear(&server->setup);
}

static int read_http_options(struct server *server, const struct options *options, struct error *error)
{
	const char *listen = option_value(options, OPTION_LISTEN);
	server->allowed_hosts = option_list(options, OPTION_ALLOWED_HOSTS);
	server->allowed_origins = option_list(options, OPTION_ALLOWED_ORIGINS);
	server->http_options = (struct http_server_options){
		.listen = listen ? listen : "127.0.0.1:7420",
		.doors = server->door_list,
		.allowed_hosts = (const char *const *)server->allowed_hosts,
		.allowed_origins = (const char *const *)server->allowed_origins,
		.tls_certificate_file = option_value(options, OPTION_TLS_CERT),
		.tls_key_file = option_value(options, OPTION_TLS_KEY),
		.on_request = traffic_record,
	};
	server->grace_s = DEFAULT_GRACE_S;
	if (option_count(options, OPTION_SHUTDOWN_GRACE, 0, 86400, &server->grace_s, error) < 0)
		return -1;
	return option_count(options, OPTION_MAX_CONNECTIONS, 1, 100000, &server->http_options.max_connections,
			    error);
}

static int read_serving_options(struct serving_config *config, const struct options *options,
				struct error *error)
{
	bool slots = true;
	config->slot_base = SLOT_DEFAULT_BASE;
	config->preview_domain = option_value(options, OPTION_PREVIEW_DOMAIN);
	if (option_switch(options, OPTION_SLOTS, &slots, error) < 0)
		return -1;
	if (option_value(options, OPTION_SLOTS))
		config->slots = slots ? SLOTS_ON : SLOTS_OFF;
	return option_count(options, OPTION_SLOT_BASE, SLOT_LEAST_BASE, SLOT_MOST_BASE, &config->slot_base,
			    error);
}

static const char *first_key(void)
{
	const char *key = getenv("SANDLOT_API_KEY");
	return key && key[0] ? key : NULL;
}

static int open_cluster(struct server *server, const struct options *options, struct error *error)
{
	unsigned *number = &server->registry_config.server_number;
	if (option_count(options, OPTION_SERVER_NUMBER, 0, CLUSTER_MAX_SERVERS - 1, number, error) < 0)
		return -1;
	const struct cluster_config config = { option_value(options, OPTION_CLUSTER),
					       option_value(options, OPTION_CLUSTER_LISTEN),
					       getenv("SANDLOT_CLUSTER_SECRET"), *number };
	if (!config.file)
		return config.listen ? fail(error, ERROR_INVALID, "--cluster-listen needs --cluster") : 0;
	if (!first_key())
		return fail(error, ERROR_INVALID,
			    "a cluster needs SANDLOT_API_KEY, the same on every server");
	server->cluster = cluster_open(&server->api, &config, error);
	/* No child process, such as a gateway or an image's builder, may inherit the secret. */
	g_unsetenv("SANDLOT_CLUSTER_SECRET");
	return server->cluster ? 0 : -1;
}

static int configure(struct server *server, const struct options *options, struct error *error)
{
	const char *level = option_value(options, OPTION_LOG_LEVEL);
	if (options->operands[0])
		return fail(error, ERROR_INVALID, "unexpected \"%s\"; see `sandlot server --help`",
			    options->operands[0]);
	if (level && log_set_level(level, error) < 0)
		return option_blame(options, OPTION_LOG_LEVEL, level, error);
	if (setup_from_options(&server->setup, options, error) < 0 || memory_configure(options, error) < 0)
		return -1;

	struct engine_config *config = &server->setup.config;
	config->pool_size = DEFAULT_POOL_SIZE;
	config->start_warm = true;
	server->registry_config.defaults = &server->setup.spec;
	server->registry_config.ceilings = server->setup.ceilings;
	server->registry_config.history_runs = HISTORY_DEFAULT_RUNS;
	if (option_count(options, OPTION_HISTORY, 0, 100000, &server->registry_config.history_runs, error) <
		    0 ||
	    option_count(options, OPTION_POOL, 0, 1024, &config->pool_size, error) < 0 ||
	    option_count(options, OPTION_MAX_SANDBOXES, 1, 1000000, &server->registry_config.max_sandboxes,
			 error) < 0)
		return -1;
	if (option_count(options, OPTION_DAYTONA_EXEC_TIMEOUT, 0, 86400, &server->api.daytona_exec_timeout_s,
			 error) < 0)
		return -1;
	server->snapshot_quota_mb = DEFAULT_SNAPSHOT_QUOTA_MB;
	if (image_policy_from_options(&server->api.images, options, error) < 0 ||
	    option_megabytes(options, OPTION_SNAPSHOT_QUOTA, &server->snapshot_quota_mb, error) < 0)
		return -1;
	if (read_serving_options(&server->serving_config, options, error) < 0)
		return -1;
	if (mcp_from_options(&server->mcp, &server->setup, options, error) < 0)
		return -1;
	return read_http_options(server, options, error) < 0 ? -1 : open_cluster(server, options, error);
}

static void log_breaker(const char *backend, const char *cause)
{
	log_at(cause ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, cause ? "breaker_opened" : "breaker_closed",
	       log_text("backend", backend), log_text("cause", cause));
}

/* The engine comes first: its launcher is a fork of this process, and must get no thread and no secret. */
static int open_engine(struct server *server, struct error *error)
{
	struct api *api = &server->api;
	server->setup.config.on_breaker = log_breaker;
	api->engine = engine_open(&server->setup.config, error);
	if (!api->engine)
		return -1;
	api->registry = registry_open(api->engine, &server->registry_config, error);
	if (!api->registry)
		return -1;
	snapshots_set_quota(api->registry, (uint64_t)(MIN(server->snapshot_quota_mb, 1 << 30) * (1 << 20)));
	api->keys = keys_open(api->registry, first_key(), error);
	if (!api->keys)
		return -1;
	server->serving_config.registry = api->registry;
	server->serving_config.keys = api->keys;
	server->serving_config.state_dir = server->setup.config.state_dir;
	api->serving = serving_open(&server->serving_config, error);
	return api->serving ? 0 : -1;
}

static int open_doors(struct server *server, struct error *error)
{
	for (size_t i = 0; i < LENGTH(door_kinds); i++) {
		server->doors[i] = *door_kinds[i];
		server->doors[i].context = &server->api;
		server->door_list[i] = &server->doors[i];
	}
	server->preview_door = preview_door(server->api.serving);
	server->preview_door.routing = preview_routing;
	server->door_list[LENGTH(door_kinds)] = &server->preview_door;
	server->mcp.registry = server->api.registry;
	server->mcp.serving = server->api.serving;
	server->mcp.sessions = mcp_session_table_new(server->cluster != NULL);
	server->api.mcp = &server->mcp;
	server->api.traffic = traffic_new();
	server->http_options.context = server->api.traffic;
	if (server->cluster && cluster_start(server->cluster, &server->http_options, error) < 0)
		return -1;
	server->http = http_server_start(&server->http_options, error);
	return server->http ? 0 : -1;
}

/* Stdout often ends up in a log, so this tells where the key is and not what it is. */
static void print_welcome(const struct server *server)
{
	const char *url = http_server_url(server->http);
	const char *key_path = keys_first_path(server->api.keys);
	log_info("listening", log_text("url", url), log_text("state_dir", server->setup.config.state_dir),
		 log_text("version", SANDLOT_VERSION));
	printf("Sandlot is listening on %s. To use it:\n\n  export SANDLOT_URL=%s\n", url, url);
	if (key_path) {
		g_autofree char *absolute = g_canonicalize_filename(key_path, NULL);
		g_autofree char *quoted = g_shell_quote(absolute);
		printf("  export SANDLOT_API_KEY=$(cat %s)\n", quoted);
	}
	puts("  export E2B_API_URL=$SANDLOT_URL E2B_SANDBOX_URL=$SANDLOT_URL E2B_API_KEY=$SANDLOT_API_KEY");
	puts("  export DAYTONA_API_URL=$SANDLOT_URL/api DAYTONA_API_KEY=$SANDLOT_API_KEY");
	/*
	 * Daytona's 2.x SDK reads the key but not DAYTONA_API_URL. Without these variables it would send the
	 * key to Daytona's own service.
	 */
	puts("  export DAYTONA_V0_API_URL=$SANDLOT_URL/api DAYTONA_V2_API_URL=$SANDLOT_URL/api/v2");
	puts("  curl -H \"Authorization: Bearer $SANDLOT_API_KEY\" \"$SANDLOT_URL/v1/run\" "
	     "-d '{\"code\": \"print(6 * 7)\"}'\n");
	fflush(stdout);
}

static int wait_until_stopped(const struct server *server, const sigset_t *signals, struct error *error)
{
	for (;;) {
		int number = sigtimedwait(signals, NULL, &(struct timespec){ .tv_sec = 1 });
		if (number > 0) {
			log_info("stopping", log_number("signal", number));
			return 0;
		}
		memory_trim();
		if (engine_check(server->api.engine, error) < 0)
			return fail_context(error, "the server is stopping, with every sandbox's files kept");
	}
}

static int server_main(const struct options *options, struct error *error)
{
	/* Before any thread starts, so that only this thread receives these signals. */
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	cleanup_with(server_clear) struct server server = { 0 };
	if (configure(&server, options, error) < 0 || open_engine(&server, error) < 0 ||
	    open_doors(&server, error) < 0)
		return -1;
	print_welcome(&server);
	if (wait_until_stopped(&server, &signals, error) < 0)
		return -1;

	/* A second signal kills the server at once. Whatever was acknowledged is stored already. */
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	return 0;
}

const struct command server_command = {
	.name = "server",
	.scope = FOR_SERVER,
	.help = "Usage: sandlot server [OPTIONS]\n\n"
		"Serves the HTTP API, with long-lived sandboxes that outlast a restart. The API key is\n"
		"SANDLOT_API_KEY, or one made at first start and kept in the state directory, which is by default\n"
		"~/.local/state/sandlot. The limits below are those of a sandbox that asks for no others.\n",
	.run = server_main,
};
