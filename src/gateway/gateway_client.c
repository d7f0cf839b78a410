#include "gateway/gateway_client.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"

struct task {
	struct gateway_client *lodger;
	void (*work)(void *);
	void *data;
};

static atomic_int gateway_tasks;

static void gateway_client_clear(void *data)
{
	struct gateway_client *lodger = data;
	close_fd(&lodger->channel_fd);
	close_fd(&lodger->proxy_fd);
	close_fd(&lodger->resolver_fd);
	close_fd(&lodger->cancel_fd);
	close_fd(&lodger->fetches_fd);
	if (lodger->state)
		munmap(lodger->state, sizeof(*lodger->state));
}

void gateway_client_unref(struct gateway_client *lodger)
{
	g_atomic_rc_box_release_full(lodger, gateway_client_clear);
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

struct gateway_client *gateway_client_new(const struct gateway_attach *handover, struct frame_fds *fds)
{
	struct gateway_client *lodger = g_atomic_rc_box_new0(struct gateway_client);
	lodger->policy = handover->policy;
	lodger->expected = handover->expected;
	lodger->has_logins = handover->has_logins;
	lodger->state = map_state(fds->fd[ATTACH_STATE]);
	lodger->channel_fd = steal_fd(&fds->fd[ATTACH_CHANNEL]);
	lodger->proxy_fd = steal_fd(&fds->fd[ATTACH_PROXY]);
	lodger->resolver_fd = steal_fd(&fds->fd[ATTACH_RESOLVER]);
	lodger->cancel_fd = eventfd(0, EFD_CLOEXEC);
	lodger->fetches_fd = eventfd(MAX_FETCHES, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	if (lodger->state && lodger->cancel_fd >= 0 && lodger->fetches_fd >= 0)
		return lodger;
	gateway_client_unref(lodger);
	return NULL;
}

static void task_free(struct task *task)
{
	gateway_tasks--;
	task->lodger->tasks--;
	gateway_client_unref(task->lodger);
	g_free(task);
}

static void *task_run(void *data)
{
	struct task *task = data;
	task->work(task->data);
	task_free(task);
	return NULL;
}

bool gateway_client_start_task(struct gateway_client *lodger, void (*work)(void *), void *data)
{
	struct task *task = g_new(struct task, 1);
	*task = (struct task){ g_atomic_rc_box_acquire(lodger), work, data };
	int own = ++lodger->tasks;
	int all = ++gateway_tasks;
	GThread *thread = own <= CLIENT_MAX_TASKS && all <= GATEWAY_MAX_TASKS
				  ? g_thread_try_new("task", task_run, task, NULL)
				  : NULL;
	if (thread)
		g_thread_unref(thread);
	else
		task_free(task);
	return thread != NULL;
}

bool gateway_client_wait(const struct gateway_client *lodger, int fd, short events, int64_t deadline_us)
{
	struct pollfd watched[] = { { lodger->cancel_fd, POLLIN }, { fd, events } };
	return poll(watched, LENGTH(watched), deadline_poll_ms(deadline_us)) > 0 && !watched[0].revents;
}

static void send_note(const struct gateway_client *lodger, struct gateway_note *note, const char *hint)
{
	note->time_us = clock_now_us();
	error_set(&note->error, ERROR_DENIED, "%s", hint);
	send(lodger->channel_fd, note, sizeof(*note), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void gateway_client_hint(const struct gateway_client *lodger, const char *hint, const struct remedy *remedy)
{
	send_note(lodger,
		  &(struct gateway_note){ NOTE_REFUSAL, .remedy = remedy ? *remedy : (struct remedy){ 0 } },
		  hint);
}

void gateway_client_report_fault(const struct gateway_client *lodger, const char *hint)
{
	send_note(lodger, &(struct gateway_note){ NOTE_FAULT }, hint);
}

char *gateway_client_explain(const struct gateway_client *lodger, const struct destination *destination,
			     const struct in6_addr *address, struct remedy *remedy)
{
	const char *host = destination->host;
	g_strlcpy(remedy->subject, host, sizeof(remedy->subject));
	if (lodger->policy.mode == NETWORK_NONE) {
		remedy->kind = REMEDY_ENABLE_NETWORK;
		return g_strdup_printf("The sandbox has no network, so %s was refused.", host);
	}
	/* No list of a caller's would open a private address that was given in digits. */
	struct subnet literal = { .bits = 128 };
	if (!address && address_parse(host, &literal.first) && range_is_closed(&literal))
		address = &literal.first;
	if (!address) {
		remedy->kind = REMEDY_ALLOW_HOST;
		return g_strdup_printf("The sandbox may not reach %s on port %u.", host, destination->port);
	}
	/* With its port, or following the hint would open every service of that host. */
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
