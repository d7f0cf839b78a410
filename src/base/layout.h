/* What is where, and who, inside every sandbox. */
#pragma once

#define SANDBOX_USER "user"
#define SANDBOX_UID 1000
#define SANDBOX_HOSTNAME "sandlot"

#define SANDBOX_WORKSPACE "/workspace"
#define SANDBOX_HOME "/home/" SANDBOX_USER
#define SANDBOX_DAYTONA_HOME "/home/daytona" /* a link to it, for programs written for Daytona */

/* Read-only: the guest, the drivers, and the list of writable places. */
#define SANDBOX_RUNTIME "/run/sandlot"
#define SANDBOX_WRITABLE_LIST SANDBOX_RUNTIME "/writable"

/* A run's script and report are in a folder here, named after its tag. */
#define SANDBOX_CODE "/run/code"
#define SANDBOX_REPORT_NAME ".report"
/* All that drivers and interpreters put there, the script aside. */
#define SANDBOX_DRIVER_FILES                                                                                 \
	SANDBOX_REPORT_NAME, SANDBOX_REPORT_NAME ".cjs", "program", "package.json", "__pycache__"
/* The guest starts a report with this if the folder has other files too, and leaves the folder to the host.
 */
#define SANDBOX_FILES_LEFT_LINE "{\"type\":\"files_left\"}\n"

/* Podman marks its containers with this file. */
#define CONTAINER_MARK "/run/.containerenv"

/* The guest's argument when Podman starts it. */
#define GUEST_IN_CONTAINER "contained"

/* The host listens at these on the sandbox's loopback: its ways out. */
#define SANDBOX_PROXY_PORT 47100
#define SANDBOX_PROXY_URL "http://127.0.0.1:47100"
#define SANDBOX_RESOLVER "127.0.0.53"

/* The addresses on the interface that a sandbox has while its network is `open`. */
#define TAP_ADDRESS "169.254.73.2"
#define TAP_GATEWAY "169.254.73.1"
#define TAP_NETMASK "255.255.255.252"

enum {
	EGRESS_PROXY,
	EGRESS_RESOLVER,
	EGRESS_COUNT
};
