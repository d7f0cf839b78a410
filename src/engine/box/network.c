#include "engine/box/network.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/frame.h"
#include "egress/gateway_process.h"
#include "egress/gateway_protocol.h"
#include "util/thread.h"

enum {
	TIMEOUT_MS = 30000,
	DYING_MS = 100,
	STOP_EVENT = 0
};

struct network {
	struct network_config config;
	int epoll_fd;
	int stop_fd;
	GThread *watcher;
	unsigned char url_key[URL_KEY_BYTES];

	GMutex lock;          /* guards all below; taken after an outlet's, never before */
	GHashTable *egresses; /* by id, since an event may outlast its outlet */
	size_t last_id;
	struct gateway_process gateway;
	GHashTable *login_tenants; /* the set of those that are lent the host's index logins */
};

/* One box's way out. Either its sockets are watched, or the gateway has them and the channel is. */
struct egress {
	struct network *network;
	size_t id;

	GMutex lock;     /* guards all below */
	struct box *box; /* NULL once destroyed */
	enum network_mode mode;
	char **allow;
	bool package_indexes;
	int channel_fd;
	bool answered;
	int state_fd; /* of a struct gateway_state; -1 until the first handover */
	struct gateway_note *refusal;
	struct gateway_note *fault;
};

static void watch_fd(const struct egress *egress, int operation, int fd)
{
	epoll_ctl(egress->network->epoll_fd, operation, fd,
		  &(struct epoll_event){ EPOLLIN, { .u64 = egress->id } });
}

static void egress_watch_sockets(const struct egress *egress, int operation)
{
	watch_fd(egress, operation, egress->box->egress_fds[EGRESS_PROXY]);
	watch_fd(egress, operation, egress->box->egress_fds[EGRESS_RESOLVER]);
}

static int make_state(struct egress *egress, struct error *error)
{
	cleanup_fd int fd = memfd_create("gateway-state", MFD_CLOEXEC);
	if (fd < 0 || ftruncate(fd, sizeof(struct gateway_state)) < 0)
		return fail_errno(error, "make room for the gateway's state");
	egress->state_fd = steal_fd(&fd);
	return 0;
}

static struct gateway_state egress_read_state(const struct egress *egress)
{
	struct gateway_state state;
	if (egress->state_fd < 0 || pread(egress->state_fd, &state, sizeof(state), 0) != sizeof(state))
		return (struct gateway_state){ 0 };
	return state;
}

static bool egress_has_connections(const struct egress *egress)
{
	struct gateway_state state = egress_read_state(egress);
	return state.connections > 0;
}

static int egress_attach(struct egress *egress, enum package_tool expected_tool, struct error *error)
{
	struct network *network = egress->network;
	g_autofree struct gateway_attach *attach = g_new0(struct gateway_attach, 1);
	attach->expected_tool = expected_tool;
	memcpy(attach->url_key, network->url_key, sizeof(attach->url_key));
	struct policy *policy = &attach->policy;
	policy->mode = egress->mode;
	policy->package_indexes = egress->package_indexes;
	if (rules_parse(egress->allow, &policy->allowed, error) < 0 ||
	    rules_parse(network->config.caller_is_operator ? egress->allow : network->config.named,
			&policy->operator_rules, error) < 0 ||
	    (egress->state_fd < 0 && make_state(egress, error) < 0))
		return -1;

	const int *sockets = egress->box->egress_fds;
	struct frame_fds fds = { 3, { sockets[EGRESS_PROXY], sockets[EGRESS_RESOLVER], egress->state_fd } };
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&network->lock);
	attach->has_logins = network->config.caller_is_operator ||
			     g_hash_table_contains(network->login_tenants, &egress->box->tenant);
	egress->channel_fd = frame_open_channel(network->gateway.fd, attach, sizeof(*attach), &fds);
	if (egress->channel_fd < 0) {
		if (network->gateway.fd >= 0 && errno != EPIPE && errno != ECONNRESET)
			return fail_errno(error, "reach the gateway");
		if (gateway_process_start(&network->gateway, error) < 0)
			return -1;
		egress->channel_fd = frame_open_channel(network->gateway.fd, attach, sizeof(*attach), &fds);
	}
	if (egress->channel_fd < 0)
		return fail_errno(error, "reach the gateway");
	egress->answered = false;
	egress_watch_sockets(egress, EPOLL_CTL_DEL);
	watch_fd(egress, EPOLL_CTL_ADD, egress->channel_fd);
	return 0;
}

static void egress_detach(struct egress *egress)
{
	watch_fd(egress, EPOLL_CTL_DEL, egress->channel_fd);
	close_fd(&egress->channel_fd);
	egress_watch_sockets(egress, EPOLL_CTL_ADD);
}

static void store_note(struct egress *egress, const struct gateway_note *note)
{
	struct gateway_note **kept = note->kind == NOTE_FAULT ? &egress->fault : &egress->refusal;
	g_free(*kept);
	*kept = g_memdup2(note, sizeof(*note));
}

static void egress_record_fault(struct egress *egress, const char *reason)
{
	struct gateway_note note = { NOTE_FAULT, clock_now_us() };
	error_set(&note.error, ERROR_UNAVAILABLE,
		  "The sandbox's network failed, through Sandlot's fault and not the code's: %s.", reason);
	store_note(egress, &note);
}

/* With no gateway to be had, whoever is waiting must fail now. */
static void reject_waiting(struct egress *egress, const char *reason)
{
	egress_record_fault(egress, reason);
	cleanup_fd int connection_fd =
		accept4(egress->box->egress_fds[EGRESS_PROXY], NULL, NULL, SOCK_CLOEXEC);
	recv(egress->box->egress_fds[EGRESS_RESOLVER], NULL, 0, MSG_DONTWAIT);
}

static void egress_read_notes(struct egress *egress)
{
	/* Bounded, or a sandbox that is refused without pause would hold the watcher. */
	for (int i = 0; i < 256 && egress->channel_fd >= 0; i++) {
		struct gateway_note note;
		ssize_t size = recv(egress->channel_fd, &note, sizeof(note), MSG_DONTWAIT);
		if (size < 0 && errno == EAGAIN)
			return;
		if (size == sizeof(note) && note.kind != NOTE_FAILED) {
			egress->answered = true;
			error_distrust(&note.error);
			if (note.kind != NOTE_READY)
				store_note(egress, &note);
			continue;
		}
		egress_detach(egress);
		if (!egress->answered)
			reject_waiting(egress, "its gateway did not start");
		else if (egress->mode == NETWORK_OPEN || egress_has_connections(egress))
			egress_record_fault(
				egress,
				"its gateway stopped, which cut the transfers under way. A new one will serve the next try");
	}
}

static void egress_clear(void *data)
{
	struct egress *egress = data;
	g_mutex_clear(&egress->lock);
	g_strfreev(egress->allow);
	close_fd(&egress->state_fd);
	g_free(egress->refusal);
	g_free(egress->fault);
}

static bool has_waiting_request(const struct box *box)
{
	struct pollfd sockets[] = { { box->egress_fds[EGRESS_PROXY], POLLIN },
				    { box->egress_fds[EGRESS_RESOLVER], POLLIN } };
	return poll(sockets, LENGTH(sockets), 0) > 0;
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

	struct error error;
	g_mutex_lock(&egress->lock);
	if (egress->channel_fd >= 0)
		egress_read_notes(egress);
	else if (egress->box && has_waiting_request(egress->box) &&
		 egress_attach(egress, PACKAGE_TOOL_COUNT, &error) < 0)
		reject_waiting(egress, error.message);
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
	network->config.named = config->named ? g_strdupv(config->named) : g_new0(char *, 1);
	g_mutex_init(&network->lock);

	/* Signals are for the threads that wait for them. */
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
	g_strfreev(network->config.named);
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

/* The gateway closes its end once nothing more can pass under the old policy. */
static void egress_revoke(struct egress *egress)
{
	shutdown(egress->channel_fd, SHUT_WR);
	poll(&(struct pollfd){ egress->channel_fd, POLLRDHUP }, 1, TIMEOUT_MS);
	egress_detach(egress);
}

/* An open sandbox needs its interface before it sends anything. */
static int egress_attach_open(struct egress *egress, struct error *error)
{
	if (egress_attach(egress, PACKAGE_TOOL_COUNT, error) < 0)
		return -1;
	struct gateway_note note;
	if (frame_receive_by(egress->channel_fd, &note, sizeof(note), NULL, deadline_after_ms(TIMEOUT_MS)) <
	    0)
		return fail(error, ERROR_UNAVAILABLE, "the gateway did not answer: %s", g_strerror(errno));
	*error = note.error;
	error_distrust(error);
	egress->answered = true;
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
			    box_backend_name(box));
	if (box->stays_open)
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

static char *message_since(const struct gateway_note *note, int64_t since_us)
{
	return note && note->time_us >= since_us ? g_strdup(note->error.message) : NULL;
}

char *network_refusal(struct box *box, int64_t since_us, struct remedy *remedy)
{
	struct egress *egress = box->egress;
	if (!egress)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&egress->lock);
	egress_read_notes(egress);
	bool has_fault = egress->fault && egress->fault->time_us >= since_us;
	const struct gateway_note *note = has_fault ? egress->fault : egress->refusal;
	if (note)
		*remedy = note->remedy;
	return message_since(note, since_us);
}

/* A dying gateway may close a connection, and the run end of it, before the gateway has closed its channel.
 */
static void wait_if_dying(struct egress *egress)
{
	g_mutex_lock(&egress->lock);
	bool is_busy = egress->channel_fd >= 0 && egress_has_connections(egress);
	cleanup_fd int channel_fd = is_busy ? fcntl(egress->channel_fd, F_DUPFD_CLOEXEC, 0) : -1;
	g_mutex_unlock(&egress->lock);
	if (channel_fd >= 0)
		poll(&(struct pollfd){ channel_fd, POLLRDHUP }, 1, DYING_MS);
}

void network_blame(struct box *box, int64_t since_us, struct run_result *result)
{
	struct egress *egress = box->egress;
	if (!egress)
		return;
	bool has_failed = result->outcome == OUTCOME_ERROR && !result->limit;
	if (has_failed)
		wait_if_dying(egress);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&egress->lock);
	egress_read_notes(egress);
	g_autofree char *hint = message_since(egress->fault, since_us);
	if (!hint)
		return;
	if (has_failed)
		result->cause = CAUSE_INFRASTRUCTURE;
	if (!result->hint || !strstr(result->hint, hint)) {
		g_autofree char *rest = result->hint;
		result->hint = g_strjoin(" ", hint, rest, NULL);
	}
}

const char *network_notice(struct box *box, int64_t since_us)
{
	struct egress *egress = box->egress;
	if (!egress)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&egress->lock);
	return egress_read_state(egress).closed_us >= since_us ? INDEXES_CLOSED : NULL;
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

void network_foresee(struct box *box, const struct run_request *request)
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
