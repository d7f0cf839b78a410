/* Adding descriptors to the guest's epoll loop, and removing them. guest.h declares these. */
#include <sys/epoll.h>

#include "guest/guest.h"

int event_source_add(struct guest *guest, struct event_source *source)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = source };
	return epoll_ctl(guest->epoll_fd, EPOLL_CTL_ADD, source->fd, &event);
}

void event_source_close(struct guest *guest, struct event_source *source)
{
	/*
	 * A child that has not yet called exec may share the descriptor, so closing it would not be enough.
	 */
	if (source->fd >= 0)
		epoll_ctl(guest->epoll_fd, EPOLL_CTL_DEL, source->fd, NULL);
	close_fd(&source->fd);
}
