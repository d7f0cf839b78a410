/*
 * The gateway: the process through which sandboxes reach the outside. The engine sends it each sandbox's
 * sockets and policy (egress/gateway_protocol.h). On those it serves the host's package indexes (packages.h),
 * an HTTP proxy (proxy.h) and DNS (resolver.h). For a sandbox whose network is `open` it also forwards
 * packets (uplink.h).
 *
 * Whatever arrives from a sandbox, or from an index, is hostile.
 */
#pragma once

#include <stdnoreturn.h>

/* Serves until the engine closes standard input. The process must ignore SIGPIPE. */
noreturn void gateway_main(void);
