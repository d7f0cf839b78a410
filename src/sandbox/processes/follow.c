#include "sandbox/processes/follow.h"

#include "base/clock.h"

static int wait_for_output_or_input(struct background *process, uint64_t offset,
				    const struct follow_params *params, struct error *error)
{
	/* After one message, more may be buffered where a poll of the socket would not see them. */
	int received = params->read_input(params->user, error);
	return received != 0 ? received : background_wait_or_wake(process, offset, params->client_fd, error);
}

static int wait_for_output(struct background *process, uint64_t offset, const struct follow_params *params,
			   struct error *error)
{
	int64_t until_us = MIN(params->deadline_us, deadline_after_ms(params->keepalive_ms));
	int ready = background_wait(process, offset, params->client_fd, until_us, error);
	return ready == 0 && params->send_keepalive ? params->send_keepalive(params->user, error) : ready;
}

int background_follow(struct background *process, const struct follow_params *params, struct error *error)
{
	for (uint64_t offset = params->offset; clock_now_us() < params->deadline_us;) {
		cleanup_log_page struct log_page page = { 0 };
		if (background_read(process, offset, params->page_bytes, &page, error) < 0 ||
		    params->send_page(params->user, &page, error) < 0)
			return -1;
		if (page.last)
			return 1;
		offset = page.next_offset;
		if (params->sets_pace)
			background_acknowledge(process, offset);
		if ((params->read_input ? wait_for_output_or_input : wait_for_output)(process, offset, params,
										      error) < 0)
			return -1;
	}
	return 0;
}
