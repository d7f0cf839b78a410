#include "engine/box/network.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "engine/box/network_private.h"
#include "util/thread.h"

enum {
	STOP_EVENT = 0
};

static void egress_clear(void *data)
{
	struct egress *egress = data;
	g_mutex_clear(&egress->lock);
	g_strfreev(egress->allow);
	close_fd(&egress->state_fd);
	g_free(egress->refusal);
	g_free(egress->fault);
}

static void handle_event(struct network *network, size_t id)
{
	g_mutex_lock(&network->lock);
	struct egress *egress = g_hash_table_lookup(network->egresses, GSIZE_TO_POINTER(id));
	if (egress)
		g_atomic_rc_box_acquire(egress);
	g_mutex_unlock(&network->lock);
	if (!egress)
		return;

	g_mutex_lock(&egress->lock);
	egress_handle_event(egress);
	g_mutex_unlock(&egress->lock);
	g_atomic_rc_box_release_full(egress, egress_clear);
}

static void *watch_egresses(void *data)
{
	struct network *network = data;
	for (;;) {
		struct epoll_event event;
		if (epoll_wait(network->epoll_fd, &event, 1, -1) != 1)
			continue;
		if (event.data.u64 == STOP_EVENT)
			return NULL;
		handle_event(network, event.data.u64);
	}
}

struct network *network_open(const struct network_config *config, const GArray *mounts, struct error *error)
{
	cleanup_fd int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	cleanup_fd int stop_fd = eventfd(0, EFD_CLOEXEC);
	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, stop_fd,
		      &(struct epoll_event){ EPOLLIN, { .u64 = STOP_EVENT } })) {
		error_set_errno(error, "watch the sandboxes' sockets");
		return NULL;
	}
	unsigned char url_key[URL_KEY_BYTES];
	if (getentropy(url_key, sizeof(url_key)) < 0) {
		error_set_errno(error, "make a key for package links");
		return NULL;
	}
	struct network *network = g_new(struct network, 1);
	*network = (struct network){ .config = *config,
				     .epoll_fd = steal_fd(&epoll_fd),
				     .stop_fd = steal_fd(&stop_fd),
				     .egresses = g_hash_table_new(NULL, NULL),
				     .login_tenants = g_hash_table_new_full(g_int64_hash, g_int64_equal,
									    g_free, NULL) };
	memcpy(network->url_key, url_key, sizeof(url_key));
	network->config.login_keys = g_strdupv(config->login_keys);
	gateway_process_init(&network->gateway, mounts);
	network->config.operator_rules =
		config->operator_rules ? g_strdupv(config->operator_rules) : g_new0(char *, 1);
	g_mutex_init(&network->lock);

	/* The watcher blocks every signal, so that signals reach the threads that wait for them. */
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	network->watcher = thread_start("network", watch_egresses, network, error);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (network->watcher)
		return network;
	network_close(network);
	return NULL;
}

void network_close(struct network *network)
{
	if (!network)
		return;
	eventfd_write(network->stop_fd, 1);
	g_clear_pointer(&network->watcher, g_thread_join);
	gateway_process_clear(&network->gateway);
	close_fd(&network->epoll_fd);
	close_fd(&network->stop_fd);
	g_hash_table_unref(network->egresses);
	g_hash_table_unref(network->login_tenants);
	g_strfreev(network->config.operator_rules);
	g_strfreev(network->config.login_keys);
	g_mutex_clear(&network->lock);
	g_free(network);
}

void network_lend_logins(struct network *network, uint64_t tenant)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	g_hash_table_add(network->login_tenants, g_memdup2(&tenant, sizeof(tenant)));
}

void network_add_key(struct network *network, uint64_t tenant, const char *id, const char *name)
{
	for (char **named = network->config.login_keys; named && *named; named++)
		if (g_str_equal(*named, "*") || g_strcmp0(*named, id) == 0 || g_strcmp0(*named, name) == 0)
			network_lend_logins(network, tenant);
}

static bool permits_rule(const struct network_config *config, const char *rule)
{
	return config->max_mode >= NETWORK_ALLOW ||
	       g_strv_contains((const char *const *)config->operator_rules, rule);
}

int network_check(const struct network *network, const struct sandbox_spec *spec, struct error *error)
{
	const char *most = network_mode_names[network->config.max_mode];
	if (spec->network > network->config.max_mode)
		return fail(error, ERROR_DENIED,
			    "`network` is %s, but this server permits at most %s; its operator can raise "
			    "--max-network",
			    network_mode_names[spec->network], most);
	for (char **rule = spec->allow; rule && *rule; rule++)
		if (!permits_rule(&network->config, *rule))
			return fail(error, ERROR_DENIED,
				    "`allow` lists %s, but this server permits at most %s; its operator can "
				    "pass --allow %s or --max-network allow",
				    *rule, most, *rule);
	return 0;
}

static void remove_egress(void *data)
{
	struct egress *egress = data;
	g_mutex_lock(&egress->lock);
	if (egress->channel_fd >= 0)
		egress_detach(egress);
	egress_watch_sockets(egress, EPOLL_CTL_DEL);
	egress->box = NULL;
	g_mutex_unlock(&egress->lock);

	g_mutex_lock(&egress->network->lock);
	g_hash_table_remove(egress->network->egresses, GSIZE_TO_POINTER(egress->id));
	g_mutex_unlock(&egress->network->lock);
	g_atomic_rc_box_release_full(egress, egress_clear);
}

static void add_egress(struct network *network, struct box *box)
{
	struct egress *egress = g_atomic_rc_box_new(struct egress);
	*egress = (struct egress){
		.network = network, .box = box, .allow = g_new0(char *, 1), .channel_fd = -1, .state_fd = -1
	};
	g_mutex_init(&egress->lock);
	box->egress = egress;
	box->release_egress = remove_egress;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	egress->id = ++network->last_id;
	g_hash_table_insert(network->egresses, GSIZE_TO_POINTER(egress->id), egress);
	egress_watch_sockets(egress, EPOLL_CTL_ADD);
}

bool network_would_open(const struct network *network, const struct sandbox_spec *spec)
{
	return MIN(spec->network, network->config.max_mode) == NETWORK_OPEN;
}

int network_attach(struct network *network, struct box *box, const struct sandbox_spec *spec,
		   struct error *error)
{
	enum network_mode mode = MIN(spec->network, network->config.max_mode);
	if (box->has_remote_network && mode != NETWORK_OPEN)
		return fail(error, ERROR_CONFLICT,
			    "on %s, an `open` network can be narrowed only while the sandbox is stopped",
			    box_backend_name(box));
	if (box->has_remote_network)
		return 0;
	g_autoptr(GStrvBuilder) permitted = g_strv_builder_new();
	for (char **rule = spec->allow; rule && *rule; rule++)
		if (permits_rule(&network->config, *rule))
			g_strv_builder_add(permitted, *rule);
	g_auto(GStrv) allow = g_strv_builder_end(permitted);

	if (!box->egress)
		add_egress(network, box);
	struct egress *egress = box->egress;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&egress->lock);
	if (mode == egress->mode && spec->package_indexes == egress->package_indexes &&
	    g_strv_equal((const char *const *)allow, (const char *const *)egress->allow))
		return 0;
	if (egress->channel_fd >= 0)
		egress_revoke(egress);
	egress->mode = mode;
	egress->package_indexes = spec->package_indexes;
	g_strfreev(egress->allow);
	egress->allow = g_steal_pointer(&allow);
	if (mode != NETWORK_OPEN || egress_attach_open(egress, error) == 0)
		return 0;

	if (egress->channel_fd >= 0)
		egress_detach(egress);
	egress->mode = NETWORK_NONE;
	return fail_context(error, "the network cannot be `open` here");
}

static enum package_tool tool_invoked(const struct run_request *request)
{
	static const struct {
		const char *words;
		enum package_tool tool;
	} invocations[] = { { "pip install ", PACKAGE_TOOL_PIP },
			    { "pip3 install ", PACKAGE_TOOL_PIP },
			    { "npm install", PACKAGE_TOOL_NPM } };
	g_autofree char *line = request->program ? g_strjoinv(" ", request->argv) : NULL;
	size_t size = line ? strlen(line) : 0;
	const char *text = request->command ? g_bytes_get_data(request->command, &size) : line;
	for (size_t i = 0; size > 0 && i < LENGTH(invocations); i++)
		if (memmem(text, size, invocations[i].words, strlen(invocations[i].words)))
			return invocations[i].tool;
	return PACKAGE_TOOL_COUNT;
}

void network_prepare_run(struct box *box, const struct run_request *request)
{
	struct egress *egress = box->egress;
	if (!egress)
		return;
	enum package_tool tool = tool_invoked(request);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&egress->lock);
	if (egress->mode == NETWORK_OPEN)
		egress_read_notes(egress);
	if (egress->mode == NETWORK_NONE || egress->channel_fd >= 0)
		return;
	struct error error;
	if (egress->mode != NETWORK_OPEN) {
		if (tool != PACKAGE_TOOL_COUNT)
			egress_attach(egress, tool, &error);
	} else if (egress_attach_open(egress, &error) < 0) {
		egress_record_fault(egress, error.message);
	}
}
