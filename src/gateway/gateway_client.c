#include "gateway/gateway_client.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"

struct task {
	struct gateway_client *client;
	void (*work)(void *);
	void *data;
};

static atomic_int gateway_tasks;

static void gateway_client_clear(void *data)
{
	struct gateway_client *client = data;
	close_fd(&client->channel_fd);
	close_fd(&client->proxy_fd);
	close_fd(&client->resolver_fd);
	close_fd(&client->cancel_fd);
	close_fd(&client->fetches_fd);
	if (client->state)
		munmap(client->state, sizeof(*client->state));
}

void gateway_client_unref(struct gateway_client *client)
{
	g_atomic_rc_box_release_full(client, gateway_client_clear);
}

static struct gateway_state *map_state(int fd)
{
	struct gateway_state *state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (state == MAP_FAILED)
		return NULL;
	/* The connections of an earlier gateway ended with it. */
	if (state->gateway != getpid())
		state->connections = 0;
	state->gateway = getpid();
	return state;
}

struct gateway_client *gateway_client_new(const struct gateway_attach *attach, struct frame_fds *fds)
{
	struct gateway_client *client = g_atomic_rc_box_new0(struct gateway_client);
	client->policy = attach->policy;
	client->expected_tool = attach->expected_tool;
	client->has_logins = attach->has_logins;
	client->state = map_state(fds->fd[ATTACH_STATE]);
	client->channel_fd = steal_fd(&fds->fd[ATTACH_CHANNEL]);
	client->proxy_fd = steal_fd(&fds->fd[ATTACH_PROXY]);
	client->resolver_fd = steal_fd(&fds->fd[ATTACH_RESOLVER]);
	client->cancel_fd = eventfd(0, EFD_CLOEXEC);
	client->fetches_fd = eventfd(MAX_FETCHES, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	if (client->state && client->cancel_fd >= 0 && client->fetches_fd >= 0)
		return client;
	gateway_client_unref(client);
	return NULL;
}

static void task_free(struct task *task)
{
	gateway_tasks--;
	task->client->tasks--;
	gateway_client_unref(task->client);
	g_free(task);
}

static void *task_run(void *data)
{
	struct task *task = data;
	task->work(task->data);
	task_free(task);
	return NULL;
}

bool gateway_client_start_task(struct gateway_client *client, void (*work)(void *), void *data)
{
	struct task *task = g_new(struct task, 1);
	*task = (struct task){ g_atomic_rc_box_acquire(client), work, data };
	int client_count = ++client->tasks;
	int total_count = ++gateway_tasks;
	GThread *thread = client_count <= CLIENT_MAX_TASKS && total_count <= GATEWAY_MAX_TASKS
				  ? g_thread_try_new("task", task_run, task, NULL)
				  : NULL;
	if (thread)
		g_thread_unref(thread);
	else
		task_free(task);
	return thread != NULL;
}

bool gateway_client_wait(const struct gateway_client *client, int fd, short events, int64_t deadline_us)
{
	struct pollfd watched[] = { { client->cancel_fd, POLLIN }, { fd, events } };
	return poll(watched, LENGTH(watched), deadline_poll_ms(deadline_us)) > 0 && !watched[0].revents;
}

static void send_note(const struct gateway_client *client, struct gateway_note *note, const char *hint)
{
	note->time_us = clock_now_us();
	error_set(&note->error, ERROR_DENIED, "%s", hint);
	send(client->channel_fd, note, sizeof(*note), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void gateway_client_send_hint(const struct gateway_client *client, const char *hint,
			      const struct remedy *remedy)
{
	send_note(client,
		  &(struct gateway_note){ NOTE_REFUSAL, .remedy = remedy ? *remedy : (struct remedy){ 0 } },
		  hint);
}

void gateway_client_report_fault(const struct gateway_client *client, const char *hint)
{
	send_note(client, &(struct gateway_note){ NOTE_FAULT }, hint);
}

char *gateway_client_explain_refusal(const struct gateway_client *client,
				     const struct destination *destination, const struct in6_addr *address,
				     struct remedy *remedy)
{
	const char *host = destination->host;
	g_strlcpy(remedy->subject, host, sizeof(remedy->subject));
	if (client->policy.mode == NETWORK_NONE) {
		remedy->kind = REMEDY_ENABLE_NETWORK;
		return g_strdup_printf("The sandbox has no network, so %s was refused.", host);
	}
	/*
	 * If the host is itself a closed address, say so: adding it to the sandbox's `allow` would not help.
	 */
	struct subnet literal = { .bits = 128 };
	if (!address && address_parse(host, &literal.first) && subnet_is_closed(&literal))
		address = &literal.first;
	if (!address) {
		remedy->kind = REMEDY_ALLOW_HOST;
		return g_strdup_printf("The sandbox may not reach %s on port %u.", host, destination->port);
	}
	/* The remedy names the port, or following it would open every service of that host. */
	remedy->kind = REMEDY_ALLOW_PRIVATE_HOST;
	g_snprintf(remedy->subject, sizeof(remedy->subject), strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
		   destination->port);
	g_autofree char *text = address_text(address);
	g_autofree char *subject =
		g_str_equal(text, host) ? g_strdup(host) : g_strdup_printf("%s (%s)", host, text);
	return g_strdup_printf(
		"The sandbox may not reach %s on port %u, as that address is private or the host's own.",
		subject, destination->port);
}
