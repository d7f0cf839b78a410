/*
 * The gateway: the process through which sandboxes reach the outside. It is handed each sandbox's sockets and
 * policy (../handover.h), and on them serves the host's package indexes, a proxy and a resolver. For an open
 * sandbox it also carries packets. Whatever arrives from a sandbox, or from an index, is hostile.
 */
#pragma once

#include <stdnoreturn.h>

/* Serves until the engine closes standard input. The process must ignore SIGPIPE. */
noreturn void gateway_main(void);
