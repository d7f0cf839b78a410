#include "engine/network/network.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "engine/network/handover.h"
#include "engine/network/spawn.h"
#include "util/thread.h"

enum {
	PATIENCE_MS = 30000,
	STOP_EVENT = 0
};

struct network {
	struct network_config config;
	int epoll_fd;
	int stop_fd;
	GThread *watcher;

	GMutex lock;         /* guards all below; taken after an outlet's, never before */
	GHashTable *outlets; /* by id, since an event may outlast its outlet */
	size_t last_id;
	struct gateway_process gateway;
};

/* One box's way out. Either its sockets are watched, or the gateway has them and the channel is. */
struct outlet {
	struct network *network;
	size_t id;

	GMutex lock;     /* guards all below */
	struct box *box; /* NULL once destroyed */
	enum network_mode mode;
	char **allow;
	bool package_indexes;
	int channel_fd;
	bool answered;
	struct gateway_note *refusal;
};

static void watch(const struct outlet *outlet, int operation, int fd)
{
	epoll_ctl(outlet->network->epoll_fd, operation, fd,
		  &(struct epoll_event){ EPOLLIN, { .u64 = outlet->id } });
}

static void watch_sockets(const struct outlet *outlet, int operation)
{
	watch(outlet, operation, outlet->box->outlet_fds[OUTLET_PROXY]);
	watch(outlet, operation, outlet->box->outlet_fds[OUTLET_RESOLVER]);
}

static int hand_over(struct outlet *outlet, enum tool expected, struct error *error)
{
	struct network *network = outlet->network;
	g_autofree struct handover *handover = g_new0(struct handover, 1);
	handover->expected = expected;
	struct policy *policy = &handover->policy;
	policy->mode = outlet->mode;
	policy->package_indexes = outlet->package_indexes;
	if (rules_parse(outlet->allow, &policy->allowed, error) < 0 ||
	    rules_parse(network->config.caller_is_operator ? outlet->allow : network->config.named,
			&policy->named, error) < 0)
		return -1;

	const int *sockets = outlet->box->outlet_fds;
	struct frame_fds fds = { 2, { sockets[OUTLET_PROXY], sockets[OUTLET_RESOLVER] } };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	outlet->channel_fd = frame_open_channel(network->gateway.fd, handover, sizeof(*handover), &fds);
	if (outlet->channel_fd < 0) {
		if (network->gateway.fd >= 0 && errno != EPIPE && errno != ECONNRESET)
			return fail_errno(error, "reach the gateway");
		if (gateway_process_start(&network->gateway, error) < 0)
			return -1;
		outlet->channel_fd =
			frame_open_channel(network->gateway.fd, handover, sizeof(*handover), &fds);
	}
	if (outlet->channel_fd < 0)
		return fail_errno(error, "reach the gateway");
	outlet->answered = false;
	watch_sockets(outlet, EPOLL_CTL_DEL);
	watch(outlet, EPOLL_CTL_ADD, outlet->channel_fd);
	return 0;
}

static void take_back(struct outlet *outlet)
{
	watch(outlet, EPOLL_CTL_DEL, outlet->channel_fd);
	close_fd(&outlet->channel_fd);
	watch_sockets(outlet, EPOLL_CTL_ADD);
}

static void remember(struct outlet *outlet, const struct gateway_note *note)
{
	g_free(outlet->refusal);
	outlet->refusal = g_memdup2(note, sizeof(*note));
}

/* With no gateway to be had, whoever is waiting must fail now. */
static void turn_away(struct outlet *outlet, const char *reason)
{
	struct gateway_note note = { .time_us = clock_now_us() };
	error_set(&note.error, ERROR_UNAVAILABLE, "The sandbox's network is unavailable: %s.", reason);
	remember(outlet, &note);
	cleanup_fd int caller_fd = accept4(outlet->box->outlet_fds[OUTLET_PROXY], NULL, NULL, SOCK_CLOEXEC);
	recv(outlet->box->outlet_fds[OUTLET_RESOLVER], NULL, 0, MSG_DONTWAIT);
}

static void read_notes(struct outlet *outlet)
{
	/* Bounded, or a sandbox that is refused without pause would hold the watcher. */
	for (int i = 0; i < 256 && outlet->channel_fd >= 0; i++) {
		struct gateway_note note;
		ssize_t size = recv(outlet->channel_fd, &note, sizeof(note), MSG_DONTWAIT);
		if (size < 0 && errno == EAGAIN)
			return;
		if (size == sizeof(note) && note.kind != NOTE_FAILED) {
			outlet->answered = true;
			error_distrust(&note.error);
			if (note.kind == NOTE_REFUSAL)
				remember(outlet, &note);
			continue;
		}
		take_back(outlet);
		if (!outlet->answered)
			turn_away(outlet, "its gateway did not start");
	}
}

static void outlet_clear(void *data)
{
	struct outlet *outlet = data;
	g_mutex_clear(&outlet->lock);
	g_strfreev(outlet->allow);
	g_free(outlet->refusal);
}

static bool has_caller(const struct box *box)
{
	struct pollfd sockets[] = { { box->outlet_fds[OUTLET_PROXY], POLLIN },
				    { box->outlet_fds[OUTLET_RESOLVER], POLLIN } };
	return poll(sockets, LENGTH(sockets), 0) > 0;
}

static void attend(struct network *network, size_t id)
{
	g_mutex_lock(&network->lock);
	struct outlet *outlet = g_hash_table_lookup(network->outlets, GSIZE_TO_POINTER(id));
	if (outlet)
		g_atomic_rc_box_acquire(outlet);
	g_mutex_unlock(&network->lock);
	if (!outlet)
		return;

	struct error error;
	g_mutex_lock(&outlet->lock);
	if (outlet->channel_fd >= 0)
		read_notes(outlet);
	else if (outlet->box && has_caller(outlet->box) && hand_over(outlet, TOOL_COUNT, &error) < 0)
		turn_away(outlet, error.message);
	g_mutex_unlock(&outlet->lock);
	g_atomic_rc_box_release_full(outlet, outlet_clear);
}

static void *keep_watch(void *data)
{
	struct network *network = data;
	for (;;) {
		struct epoll_event event;
		if (epoll_wait(network->epoll_fd, &event, 1, -1) != 1)
			continue;
		if (event.data.u64 == STOP_EVENT)
			return NULL;
		attend(network, event.data.u64);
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
	struct network *network = g_new(struct network, 1);
	*network = (struct network){ .config = *config,
				     .epoll_fd = steal_fd(&epoll_fd),
				     .stop_fd = steal_fd(&stop_fd),
				     .outlets = g_hash_table_new(NULL, NULL) };
	gateway_process_init(&network->gateway, mounts);
	network->config.named = config->named ? g_strdupv(config->named) : g_new0(char *, 1);
	g_mutex_init(&network->lock);

	/* Signals are for the threads that wait for them. */
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	network->watcher = thread_start("network", keep_watch, network, error);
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
	g_hash_table_unref(network->outlets);
	g_strfreev(network->config.named);
	g_mutex_clear(&network->lock);
	g_free(network);
}

static bool permits_rule(const struct network_config *config, const char *rule)
{
	return config->most >= NETWORK_ALLOW || g_strv_contains((const char *const *)config->named, rule);
}

int network_check(const struct network *network, const struct sandbox_spec *spec, struct error *error)
{
	const char *most = network_mode_names[network->config.most];
	if (spec->network > network->config.most)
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

static void detach(void *data)
{
	struct outlet *outlet = data;
	g_mutex_lock(&outlet->lock);
	if (outlet->channel_fd >= 0)
		take_back(outlet);
	watch_sockets(outlet, EPOLL_CTL_DEL);
	outlet->box = NULL;
	g_mutex_unlock(&outlet->lock);

	g_mutex_lock(&outlet->network->lock);
	g_hash_table_remove(outlet->network->outlets, GSIZE_TO_POINTER(outlet->id));
	g_mutex_unlock(&outlet->network->lock);
	g_atomic_rc_box_release_full(outlet, outlet_clear);
}

static void add_outlet(struct network *network, struct box *box)
{
	struct outlet *outlet = g_atomic_rc_box_new(struct outlet);
	*outlet = (struct outlet){
		.network = network, .box = box, .allow = g_new0(char *, 1), .channel_fd = -1
	};
	g_mutex_init(&outlet->lock);
	box->outlet = outlet;
	box->release_outlet = detach;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	outlet->id = ++network->last_id;
	g_hash_table_insert(network->outlets, GSIZE_TO_POINTER(outlet->id), outlet);
	watch_sockets(outlet, EPOLL_CTL_ADD);
}

/* The gateway closes its end once nothing more can pass under the old policy. */
static void recall(struct outlet *outlet)
{
	shutdown(outlet->channel_fd, SHUT_WR);
	poll(&(struct pollfd){ outlet->channel_fd, POLLRDHUP }, 1, PATIENCE_MS);
	take_back(outlet);
}

/* An open sandbox needs its interface before it sends anything. */
static int open_up(struct outlet *outlet, struct error *error)
{
	if (hand_over(outlet, TOOL_COUNT, error) < 0)
		return -1;
	struct gateway_note note;
	if (frame_receive_by(outlet->channel_fd, &note, sizeof(note), NULL, deadline_after_ms(PATIENCE_MS)) <
	    0)
		return fail(error, ERROR_UNAVAILABLE, "the gateway did not answer: %s", g_strerror(errno));
	*error = note.error;
	error_distrust(error);
	outlet->answered = true;
	return note.kind == NOTE_READY ? 0 : -1;
}

bool network_would_open(const struct network *network, const struct sandbox_spec *spec)
{
	return MIN(spec->network, network->config.most) == NETWORK_OPEN;
}

int network_attach(struct network *network, struct box *box, const struct sandbox_spec *spec,
		   struct error *error)
{
	enum network_mode mode = MIN(spec->network, network->config.most);
	if (box->stays_open && mode != NETWORK_OPEN)
		return fail(error, ERROR_CONFLICT,
			    "on %s, an `open` network can be narrowed only while the sandbox is stopped",
			    box_ops(box)->name);
	if (box->stays_open)
		return 0;
	g_autoptr(GStrvBuilder) permitted = g_strv_builder_new();
	for (char **rule = spec->allow; rule && *rule; rule++)
		if (permits_rule(&network->config, *rule))
			g_strv_builder_add(permitted, *rule);
	g_auto(GStrv) allow = g_strv_builder_end(permitted);

	if (!box->outlet)
		add_outlet(network, box);
	struct outlet *outlet = box->outlet;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outlet->lock);
	if (mode == outlet->mode && spec->package_indexes == outlet->package_indexes &&
	    g_strv_equal((const char *const *)allow, (const char *const *)outlet->allow))
		return 0;
	if (outlet->channel_fd >= 0)
		recall(outlet);
	outlet->mode = mode;
	outlet->package_indexes = spec->package_indexes;
	g_strfreev(outlet->allow);
	outlet->allow = g_steal_pointer(&allow);
	if (mode != NETWORK_OPEN || open_up(outlet, error) == 0)
		return 0;

	if (outlet->channel_fd >= 0)
		take_back(outlet);
	outlet->mode = NETWORK_NONE;
	return fail_context(error, "the network cannot be `open` here");
}

char *network_refusal(struct box *box, int64_t since_us)
{
	struct outlet *outlet = box->outlet;
	if (!outlet)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outlet->lock);
	read_notes(outlet);
	const struct gateway_note *note = outlet->refusal;
	return note && note->time_us >= since_us ? g_strdup(note->error.message) : NULL;
}

static enum tool tool_invoked(const struct run_request *request)
{
	static const struct {
		const char *words;
		enum tool tool;
	} invocations[] = { { "pip install ", TOOL_PIP },
			    { "pip3 install ", TOOL_PIP },
			    { "npm install", TOOL_NPM } };
	g_autofree char *line = request->program ? g_strjoinv(" ", request->argv) : NULL;
	size_t size = line ? strlen(line) : 0;
	const char *text = request->command ? g_bytes_get_data(request->command, &size) : line;
	for (size_t i = 0; size > 0 && i < LENGTH(invocations); i++)
		if (memmem(text, size, invocations[i].words, strlen(invocations[i].words)))
			return invocations[i].tool;
	return TOOL_COUNT;
}

void network_foresee(struct box *box, const struct run_request *request)
{
	struct outlet *outlet = box->outlet;
	enum tool tool = tool_invoked(request);
	if (!outlet || tool == TOOL_COUNT)
		return;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&outlet->lock);
	if (outlet->mode != NETWORK_NONE && outlet->channel_fd < 0)
		hand_over(outlet, tool, &(struct error){ 0 });
}
