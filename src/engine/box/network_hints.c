/* What a run's result says about the network: refusals, faults of the gateway, and closed indexes. */
#include <fcntl.h>
#include <poll.h>

#include "base/cleanup.h"
#include "engine/box/network_private.h"

enum {
	DYING_MS = 100
};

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

/*
 * A dying gateway's connections can close, and fail the run, before its channel does. Waits briefly for the
 * channel, so that the failure is not blamed on the code.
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

void network_report_fault(struct box *box, int64_t since_us, struct run_result *result)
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
