/* Carrying bytes both ways between two sockets. It needs nothing but libc. */
#pragma once

/*
 * Blocks until both directions have ended, either socket fails, or @cancel_fd (which may be -1) is readable
 * or hung up. The end of one direction is passed on as a half-close, and the other goes on. Both sockets must
 * be non-blocking, and the process must ignore SIGPIPE. The caller closes them; if the tunnel broke, closing
 * then resets the connections, so that neither peer takes what it got for the whole.
 */
void tunnel_run(int one_fd, int other_fd, int cancel_fd);
